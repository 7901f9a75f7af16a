exports.discounted = () => undefined;
