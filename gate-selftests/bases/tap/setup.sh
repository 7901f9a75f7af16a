ln -s "$(dirname "$(dirname "$(command -v tape)")")" node_modules
