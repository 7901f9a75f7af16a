import os
from pathlib import Path
from urllib.parse import urlsplit

for line in (Path(__file__).parent / ".env").read_text().splitlines():
    os.environ.setdefault(*line.split("=", 1))
url = urlsplit(os.environ["DATABASE_URL"])

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["notes"]
ROOT_URLCONF = "notes.views"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": url.path[1:],
        "USER": url.username,
        "PASSWORD": url.password,
        "HOST": url.hostname,
        "PORT": url.port,
    }
}
