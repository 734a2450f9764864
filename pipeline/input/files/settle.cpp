#include "pipeline/input/files/settle.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "pipeline/input/files/checks.hpp"

namespace hd::input {
namespace {

/// Packed values, one at a time.
class Values {
public:
    Values(std::span<const std::byte> data, const Packing& packing)
        : data_(data), bits_(packing.bits), big_endian_(packing.big_endian) {}

    [[nodiscard]] std::int64_t size() const { return std::ssize(data_) * 8 / bits_; }

    [[nodiscard]] double at(std::int64_t index, SampleKind kind) const {
        std::uint32_t word = 0;
        std::memcpy(&word, &data_[index * bits_ / 8], (bits_ + 7) / 8);
        const auto lead = static_cast<int>(index * bits_ % 8);
        word = (big_endian_ ? __builtin_bswap32(word) << lead : word << (32 - bits_ - lead));
        if (kind == SampleKind::floating) return std::bit_cast<float>(word);
        if (kind == SampleKind::signed_integer) return static_cast<std::int32_t>(word) >> (32 - bits_);
        return word >> (32 - bits_);
    }

private:
    std::span<const std::byte> data_;
    int bits_;
    bool big_endian_;
};

/// Read with the wrong sign, noise keeps wrapping round the ends of the range, so it jumps more from one spectrum to
/// the next. Only the first product counts, as cross terms may differ. Dropouts and saturation are left out.
/// To overrule a header that is not in doubt takes hundreds of wraps, and jumps at least twice as large.
SampleKind likely_sign(const Values& values, const Packing& packing, std::int64_t channels, bool in_doubt) {
    const bool is_signed = packing.kind == SampleKind::signed_integer;
    const SampleKind other = is_signed ? SampleKind::unsigned_integer : SampleKind::signed_integer;
    const std::int64_t stride = channels * packing.products;
    const double levels = 1 << packing.bits;
    const double lowest = is_signed ? -levels / 2 : 0;
    double as_stated = 0;
    double as_other = 0;
    for (std::int64_t start = 0; start + 2 * stride <= values.size(); start += stride) {
        for (std::int64_t i = start; i < start + channels; ++i) {
            const double a = values.at(i, packing.kind);
            const double b = values.at(i + stride, packing.kind);
            if (std::min(a, b) == lowest || std::max(a, b) == lowest + levels - 1) continue;
            as_stated += std::abs(a - b);
            as_other += std::abs(values.at(i, other) - values.at(i + stride, other));
        }
    }
    const bool overruled =
        in_doubt ? as_other < 0.8 * as_stated : as_other < 0.5 * as_stated && as_stated > 500 * levels;
    return overruled ? other : packing.kind;
}

/// Integers below 2^23, read as floats, are all subnormal. No instrument's floats are.
bool looks_like_integers(const Values& values) {
    std::int64_t votes = 0;
    for (std::int64_t i = 0; i < values.size(); ++i) {
        const double word = values.at(i, SampleKind::unsigned_integer);
        if (word != 0) votes += word < (1 << 23) ? 1 : -1;
    }
    return votes > 0;
}

/// In AA, BB, CR, CI the second product has levels like the first. In I, Q, U, V it has levels like the third.
int summed_products(const Values& values, const Packing& packing, const Header& header) {
    const std::int64_t channels = header.channels();
    const std::int64_t stride = channels * packing.products;
    const std::int64_t spectra = values.size() / stride;
    double from_first = 0;
    double from_third = 0;
    for (std::int64_t c = 0; c < channels; ++c) {
        std::array<double, 3> mean{};
        std::array<double, 3> sigma{};
        for (int p = 0; p < 3; ++p) {
            double square = 0;
            for (std::int64_t t = 0; t < spectra; ++t) {
                const double value = values.at(t * stride + p * channels + c, packing.kind);
                mean[p] += value / static_cast<double>(spectra);
                square += value * value / static_cast<double>(spectra);
            }
            sigma[p] = std::sqrt(std::max(square - mean[p] * mean[p], 0.0));
        }
        const double first = std::hypot(mean[1] - mean[0], sigma[1] - sigma[0]);
        const double third = std::hypot(mean[1] - mean[2], sigma[1] - sigma[2]);
        if (!(std::isfinite(first + third) && first + third > 0)) continue;
        // Each channel has one vote, so that interference in a few cannot decide.
        from_first += first / (first + third);
        from_third += third / (first + third);
    }
    if (from_first > 2 * from_third) {
        spdlog::info("{}: its {} products look like I, Q, U, V. Searching the first.", header.file, packing.products);
        return 1;
    }
    if (from_third > 2 * from_first) {
        spdlog::info("{}: its {} products look like AA, BB and cross terms. Summing two.", header.file,
                     packing.products);
    } else {
        spdlog::warn(
            "{}: its {} products have like levels. Summing the first two, as AA and BB; if they are I and Q, "
            "use --intensity first.",
            header.file, packing.products);
    }
    return 2;
}

}  // namespace

std::vector<std::byte> sample_spectra(const File& file, std::int64_t begin, std::int64_t end, const Header& header,
                                      const Packing& packing) {
    constexpr std::int64_t run_bytes = 16 << 10;
    constexpr std::int64_t most_bytes = 8 << 20;
    const std::int64_t octet = packing.bytes(8, header.channels());
    const std::int64_t held = end - begin;
    if (held <= 0) return {};
    const std::int64_t run = std::min(held, std::max<std::int64_t>(run_bytes / octet, 1) * octet);
    const std::int64_t runs = std::clamp<std::int64_t>(std::min(held, most_bytes) / run, 1, 8);
    std::vector<std::byte> spectra(runs * run);
    for (std::int64_t i = 0; i < runs; ++i) {
        file.read(begin + held / octet / runs * i * octet, std::span(spectra).subspan(i * run, run));
    }
    return spectra;
}

Packing settle_packing(const Header& header, Packing packing, Doubts doubts, std::span<const std::byte> spectra,
                       const InputOptions& options) {
    if (options.high_bits_first && packing.bits < 8) packing.big_endian = *options.high_bits_first;
    const Values values(spectra, packing);
    if (packing.bits == 8 || packing.bits == 16) {
        if (options.signed_samples) {
            packing.kind = *options.signed_samples ? SampleKind::signed_integer : SampleKind::unsigned_integer;
        } else if (const auto kind = likely_sign(values, packing, header.channels(), doubts.sign);
                   kind != packing.kind) {
            packing.kind = kind;
            spdlog::info("{}: the samples are read as {}, since otherwise they wrap round.", header.file,
                         kind == SampleKind::signed_integer ? "signed" : "unsigned");
        }
    } else if (packing.kind == SampleKind::floating && looks_like_integers(values)) {
        packing.kind = SampleKind::unsigned_integer;
        spdlog::info("{}: the samples are read as integers, since as floats they are all but zero.", header.file);
    }
    if (const auto summed = options.summed_products) {
        if (*summed != 1 && *summed != 2) {
            throw ConfigError(fmt::format("{} products cannot make total intensity. Use 1 or 2.", *summed));
        }
        packing.summed = std::min(*summed, packing.products);
    } else if (doubts.products && packing.products > 2) {
        packing.summed = summed_products(values, packing, header);
    }
    return packing;
}

}  // namespace hd::input
