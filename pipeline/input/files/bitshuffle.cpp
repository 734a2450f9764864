// A chunk gives its unpacked size in 8 bytes and that of a block in 4, big-endian. Then come the blocks, each as its
// packed size in 4 bytes and LZ4 of its transposed bits. A block holds a multiple of 8 values; the last few values
// follow as they are.

#include "pipeline/input/files/bitshuffle.hpp"

#ifdef HODR_READS_HDF5
#include <blosc2.h>
#include <lz4.h>

#include <algorithm>
#include <vector>

namespace hd::input {

bool unpack_bitshuffle(std::span<const std::byte> chunk, int value_bytes, std::int64_t size, std::int64_t begin,
                       std::int64_t end, const TakeBytes& take) {
    const auto next_number = [&](std::size_t bytes) -> std::int64_t {
        if (chunk.size() < bytes) return -1;
        std::uint64_t number = 0;
        for (const std::byte byte : chunk.first(bytes)) number = number << 8 | std::to_integer<unsigned>(byte);
        chunk = chunk.subspan(bytes);
        return static_cast<std::int64_t>(number);
    };
    const int octet = 8 * value_bytes;
    const std::int64_t stated_size = next_number(8);
    const std::int64_t block = next_number(4);
    if (stated_size != size || block <= 0 || block % octet != 0) return false;
    const std::int64_t in_blocks = size - size % octet;
    std::vector<std::byte> transposed(std::min(block, size));
    std::vector<std::byte> values(transposed.size());
    for (std::int64_t at = 0; at < std::min(end, in_blocks); at += block) {
        const auto bytes = static_cast<int>(std::min(block, in_blocks - at));
        const std::int64_t packed = next_number(4);
        if (packed < 0 || packed > std::ssize(chunk)) return false;
        if (at + bytes > begin) {
            if (LZ4_decompress_safe(reinterpret_cast<const char*>(chunk.data()),
                                    reinterpret_cast<char*>(transposed.data()), static_cast<int>(packed),
                                    bytes) != bytes ||
                blosc2_bitunshuffle(value_bytes, bytes, transposed.data(), values.data()) < 0) {
                return false;
            }
            take(at, std::span(values).first(bytes));
        }
        chunk = chunk.subspan(packed);
    }
    if (end <= in_blocks) return true;
    if (std::ssize(chunk) < size - in_blocks) return false;
    take(in_blocks, chunk.first(size - in_blocks));
    return true;
}

}  // namespace hd::input
#endif
