import os

def test_secret():
    assert os.environ["SHOP_REGION"]
