require "minitest/autorun"
require "double"

class DoubleTest < Minitest::Test
  def test_two = assert_equal(4, double_of(2))
  def test_three = assert_equal(6, double_of(3))
  def test_later = skip("not yet")
end
