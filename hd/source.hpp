#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "hd/header.hpp"

namespace hd {

enum class SampleKind : std::uint8_t { unsigned_integer, signed_integer, floating };

/// How spectra are packed. Value (t, product, channel) starts at bit
///     ((t * products + product) * channels + channel) * bits
/// so a spectrum need not start on a byte, but every eighth does. Total intensity is
///     sum over product < summed of (value * scale[row][product][channel] + offset[row][product][channel])
/// with row = t / row_samples, or the plain sum of the values when row_samples is 0.
struct Packing {
    int bits = 8;  ///< 1, 2, 4, 8, 16 or 32
    SampleKind kind = SampleKind::unsigned_integer;
    bool big_endian = false;  ///< 16 and 32 bits: the byte order. Below 8: the earlier value is in the higher bits
    int products = 1;         ///< polarisation products delivered
    int summed = 1;           ///< how many of them, from the first, make total intensity: 1 or 2
    int row_samples = 0;      ///< spectra that share scales and offsets; 0 if there are none

    /// Bytes that hold `samples` spectra.
    [[nodiscard]] constexpr std::int64_t bytes(std::int64_t samples, int channels) const {
        return (samples * products * channels * bits + 7) / 8;
    }
    friend bool operator==(const Packing&, const Packing&) = default;
};

/// An observation's spectra, still packed: they are unpacked on the device that searches them.
/// Several threads may read at once. Failures are thrown as InputError.
class Source {
public:
    Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    [[nodiscard]] virtual const Header& header() const = 0;
    [[nodiscard]] virtual const Packing& packing() const = 0;

    /// Copies spectra [first, first + count) to `out`. `first` is a multiple of 8, and the range lies within
    /// header().samples. Spectra that are missing from the files are delivered as zero bytes.
    virtual void read(std::int64_t first, std::int64_t count, std::byte* out) const = 0;

    /// As read(), but only of so many channels from `first_channel`, which are packed as if there were no others. Any
    /// `first` will do. A product's channels, and those before `first_channel`, must be whole bytes.
    virtual void read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                               std::byte* out) const;

    /// Fills one row's `scale` and `offset`, each [summed][channels], with weights and zero levels folded in.
    /// Both are 0 for a flagged channel and for a missing row. Only called when packing().row_samples is not 0.
    virtual void read_scales(std::int64_t /*row*/, std::span<float> /*scale*/, std::span<float> /*offset*/) const {}

    // A stream has header().samples == endless, and only spectra that await() has counted may be read.

    /// Waits until the first `samples` spectra have come, and returns that number; or a lower one, the stream's
    /// length, if it ends before.
    [[nodiscard]] virtual std::int64_t await(std::int64_t samples) const { return std::min(samples, header().samples); }
    /// The end of the spectra that have come so far, which await() would give at once. It is cheap, and never waits.
    [[nodiscard]] virtual std::int64_t available() const { return header().samples < endless ? header().samples : 0; }
    /// The first spectrum that can be read, a multiple of 8. A stream may be joined after its start.
    [[nodiscard]] virtual std::int64_t first() const { return 0; }

    /// Asks that so many spectra can still be read after their release. It is called before any is released.
    virtual void hold(std::int64_t /*samples*/) const {}

    /// Says that the search has taken in all the spectra before this one.
    virtual void release(std::int64_t /*before*/) const {}
};

}  // namespace hd
