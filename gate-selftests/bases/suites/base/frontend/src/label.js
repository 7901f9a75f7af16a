exports.label = (percent) => `${percent}% off`;
