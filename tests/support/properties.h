#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <sstream>

namespace dyno::test {

// The seed is always the same, so that a failure can be reproduced.
template <class Property>
void expect_property(Property property, int trials = 20) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = trials;
  rc::detail::TestListenerAdapter quiet;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters, quiet);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

inline int any_of_range(int minimum, int maximum) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(minimum, maximum + 1));
}

}  // namespace dyno::test
