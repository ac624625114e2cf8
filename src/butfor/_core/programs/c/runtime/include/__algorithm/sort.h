// Stands before the library's own header: libraries leave items that tie in different orders.
#pragma once

#define sort butfor_sort
#define __sort_impl butfor_sort_impl
#include_next <__algorithm/sort.h>
#undef sort
#undef __sort_impl

extern "C" void butfor_doubt(int holds, const char *text);

_LIBCPP_BEGIN_NAMESPACE_STD

template <class Policy, class Iterator, class Order>
constexpr void __sort_impl(Iterator first, Iterator last, Order &order) {
  std::butfor_sort_impl<Policy>(first, last, order);
  if (__builtin_is_constant_evaluated()) return;
  for (; last - first > 1; ++first) {
    if (order(first[0], first[1])) continue;
    bool same = false;
    if constexpr (requires { first[0] == first[1]; }) same = first[0] == first[1];
    butfor_doubt(!same, "it sorts items that tie, in no fixed order");
  }
}

template <class Iterator, class Order = __less<>>
constexpr void sort(Iterator first, Iterator last, Order order = {}) {
  std::__sort_impl<_ClassicAlgPolicy>(first, last, order);
}

_LIBCPP_END_NAMESPACE_STD
