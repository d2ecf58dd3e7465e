// Judges an output by the references. Each function returns what is wrong, or "" if nothing is.
#pragma once

#include <functional>
#include <string>

#include "tests/conformance/array.h"
#include "tests/conformance/runner.h"
#include "tests/reference/expected.h"

namespace opserve::conformance {

// Checks the outputs' names, types, scales, shapes and elements against all that is promised for
// `request`. An operator with no reference is wrong.
std::string Faults(const Request& request, const Result& result);

// Checks each element of `y` against `expected(index)`, with the step that its type may add.
std::string ErrorsPastBound(const Array& x, const Array& y,
                            const std::function<reference::Expected(size_t)>& expected);

// Checks that two outputs have the same form and the same bits.
std::string Differences(const Array& got, const Array& expected);
std::string Differences(const Result& got, const Result& expected);

}  // namespace opserve::conformance
