// Judges an output by the references. Each function returns what is wrong, or "" if nothing is.
#pragma once

#include <functional>
#include <string>

#include "tests/conformance/array.h"
#include "tests/conformance/runner.h"
#include "tests/reference/expected.h"

namespace opserve::conformance {

// Checks the type, scale, shape and elements of `y` against all that is promised for `request`.
// An operator with no reference is wrong.
std::string Faults(const Request& request, const Array& y);

// Checks each element of `y` against `expected(index)`, with the step that its type may add.
std::string ErrorsPastBound(const Array& x, const Array& y,
                            const std::function<reference::Expected(size_t)>& expected);

// Checks that two arrays of one shape and encoding have the same bits.
std::string Differences(const Array& got, const Array& expected);

}  // namespace opserve::conformance
