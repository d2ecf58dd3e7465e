// What the wrappers of both APIs are made of.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <tuple>

#include "tests/faults/faulty_driver.h"

namespace opserve::faults {

// Counts a call of a function that can hang or fail in one of `kinds`. Gives the fault that is due,
// or sits out the hang.
Kind Enter(const char* function, std::initializer_list<Kind> kinds);

bool ExtensionsAreHidden();

// The driver's own function.
void* FindReal(const char* name);

template <typename Function>
struct Signature;

template <typename R, typename... Args>
struct Signature<R(Args...)> {
  using Result = R;
  template <size_t kIndex>
  using Argument = std::tuple_element_t<kIndex, std::tuple<Args...>>;
};

}  // namespace opserve::faults

#define REAL(f) reinterpret_cast<decltype(f)*>(opserve::faults::FindReal(#f))

// Defines the function `f`, which takes `count` arguments, as policy(name, real f, arguments...).
#define WRAP(f, count, policy)                                                                 \
  extern "C" [[gnu::visibility("default")]] opserve::faults::Signature<decltype(f)>::Result f( \
      LIST_##count(PARAMETER, f)) {                                                            \
    static const auto real = REAL(f);                                                          \
    return CALL(opserve::faults::policy, #f, real, LIST_##count(ARGUMENT, f));                 \
  }

#define CALL(policy, name, real, ...) policy(name, real __VA_OPT__(, ) __VA_ARGS__)
#define PARAMETER(f, i) opserve::faults::Signature<decltype(f)>::Argument<i> a##i
#define ARGUMENT(f, i) a##i
#define LIST_0(each, f)
#define LIST_1(each, f) each(f, 0)
#define LIST_2(each, f) LIST_1(each, f), each(f, 1)
#define LIST_3(each, f) LIST_2(each, f), each(f, 2)
#define LIST_4(each, f) LIST_3(each, f), each(f, 3)
#define LIST_5(each, f) LIST_4(each, f), each(f, 4)
#define LIST_6(each, f) LIST_5(each, f), each(f, 5)
#define LIST_7(each, f) LIST_6(each, f), each(f, 6)
#define LIST_8(each, f) LIST_7(each, f), each(f, 7)
#define LIST_9(each, f) LIST_8(each, f), each(f, 8)
#define LIST_10(each, f) LIST_9(each, f), each(f, 9)
