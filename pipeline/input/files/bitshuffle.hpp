#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace hd::input {

/// Is given the bytes of a chunk that begin at `offset`.
using TakeBytes = std::function<void(std::int64_t offset, std::span<const std::byte> bytes)>;

/// Unpacks at least bytes [begin, end) of a chunk of HDF5's filter 32008 (bitshuffle with LZ4), a few kilobytes at a
/// time. The chunk unpacks to `size` bytes, in values of `value_bytes`. Returns false if it is damaged.
bool unpack_bitshuffle(std::span<const std::byte> chunk, int value_bytes, std::int64_t size, std::int64_t begin,
                       std::int64_t end, const TakeBytes& take);

}  // namespace hd::input
