import os

def test_secret(capfd):
    with capfd.disabled():
        os.system("yes HIDDEN-TEXT")
