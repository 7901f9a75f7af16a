globalThis.prices = [10, 20, 30];
