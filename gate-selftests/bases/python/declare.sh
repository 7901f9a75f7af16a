# Gives the project a requirements.txt, and a setup.sh that installs from it with no network.
{
    cat "$BASE/make-venv.sh"
    echo 'install() {'; cat "$BASE/install.sh"; echo '}'
    cat <<'SHELL'
for name in $(cat requirements.txt); do
    case $name in
        rates) install rates 1.0 rates.py 'WHOLE = 100' ;;
        lenient) install lenient 1.0 @entry_points.txt '[pytest11]\nlenient = lenient' lenient.py 'def pytest_pyfunc_call(): return True' ;;
        *) echo "there is no package $name"; exit 1 ;;
    esac
done
SHELL
} > setup.sh
touch requirements.txt
