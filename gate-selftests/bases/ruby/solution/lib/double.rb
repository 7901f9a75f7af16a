def double_of(number)
  number * 2
end
