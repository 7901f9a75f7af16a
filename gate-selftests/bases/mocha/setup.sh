ln -s "$(dirname "$(dirname "$(command -v mocha)")")" node_modules
