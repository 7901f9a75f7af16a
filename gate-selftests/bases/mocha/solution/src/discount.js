exports.discounted = (price, percent) => {
  if (percent < 0 || percent > 100) throw new RangeError("percent must be from 0 to 100");
  return (price * (100 - percent)) / 100;
};
