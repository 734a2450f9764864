#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <boost/core/noinit_adaptor.hpp>
#include <vector>

namespace hd {

/// An array for vector loops. It begins on a line of the cache, and new elements are not zeroed unless a value is
/// given.
template <class T>
using Aligned = std::vector<T, boost::noinit_adaptor<boost::alignment::aligned_allocator<T, 64>>>;

}  // namespace hd
