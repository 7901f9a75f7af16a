exports.expected = "10% off";
