#include "pipeline/input/files/settle.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/values.hpp"

namespace hd::input {
namespace {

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

/// Standard deviations by which the data favour the higher bits of a byte holding its earlier values. Whichever end
/// comes first, a byte's last channel is more like the next byte's first than its first is like the next one's last: in
/// level, in noise, or in how they vary together. Each pair of bytes has a bounded vote, so that interference in a few
/// cannot decide, and the clearest of the three signs counts.
double evidence_for_high_bits(std::span<const std::byte> data, const Packing& packing, int channels) {
    const std::size_t width = channels * packing.bits / 8;
    const std::size_t stride = width * packing.products;
    const std::size_t spectra = channels * packing.bits % 8 == 0 ? data.size() / stride : 0;
    if (width < 2 || spectra < 8) return 0;
    // Sums of the values at each end of a byte, of their squares, and of their products with the next byte's other end.
    struct End {
        double sum = 0, squares = 0, products = 0;
    };
    std::vector<std::array<End, 2>> ends(width);
    const int mask = (1 << packing.bits) - 1;
    for (std::size_t t = 0; t < spectra; ++t) {
        for (std::size_t i = 0; i < width; ++i) {
            const int byte = std::to_integer<int>(data[t * stride + i]);
            const int next = std::to_integer<int>(data[t * stride + std::min(i + 1, width - 1)]);
            const std::array values{byte & mask, byte >> (8 - packing.bits)};
            const std::array others{next >> (8 - packing.bits), next & mask};
            for (std::size_t e = 0; e < 2; ++e) {
                ends[i][e].sum += values[e];
                ends[i][e].squares += values[e] * values[e];
                ends[i][e].products += values[e] * others[e];
            }
        }
    }
    const auto count = static_cast<double>(spectra);
    const auto mean = [&](const End& end) { return end.sum / count; };
    const auto sigma = [&](const End& end) {
        return std::sqrt(std::max(end.squares / count - mean(end) * mean(end), 0.0));
    };
    const auto correlation = [&](const End& a, const End& b) {
        return sigma(a) * sigma(b) > 0 ? (a.products / count - mean(a) * mean(b)) / (sigma(a) * sigma(b)) : 0;
    };
    // Each vote has unit variance where the order makes no difference.
    const auto vote = [](double if_low_first, double if_high_first) {
        constexpr double spread = 0.523;  // of this ratio for two Gaussian differences
        const double total = std::abs(if_low_first) + std::abs(if_high_first);
        return total > 0 ? (std::abs(if_low_first) - std::abs(if_high_first)) / total / spread : 0;
    };
    std::array<double, 3> votes{};
    double squares = 0;
    for (std::size_t i = 0; i + 1 < width; ++i) {
        const auto& [low, high] = ends[i];
        const auto& [next_low, next_high] = ends[i + 1];
        votes[0] += vote(mean(high) - mean(next_low), mean(low) - mean(next_high));
        votes[1] += vote(sigma(high) - sigma(next_low), sigma(low) - sigma(next_high));
        const double closer = correlation(low, next_high) - correlation(high, next_low);
        const double sigmas = std::clamp(closer * std::sqrt(count / 2), -3.0, 3.0);
        votes[2] += sigmas;
        squares += sigmas * sigmas;
    }
    // Interference that many channels share scatters their correlations beyond what noise does.
    votes[2] /= std::sqrt(std::max(squares / static_cast<double>(width - 1), 1.0));
    return std::ranges::max(votes, {}, [](double sum) { return std::abs(sum); }) /
           std::sqrt(static_cast<double>(width - 1));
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
    // The order of bits shows only in slight differences between channels.
    const std::int64_t run_bytes = packing.bits < 8 ? 256 << 10 : 16 << 10;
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
    constexpr double sure_sigmas = 5;  // chance gives it for one file in a million
    if (options.high_bits_first && packing.bits < 8) {
        packing.big_endian = *options.high_bits_first;
    } else if (doubts.bit_order && packing.bits < 8 &&
               evidence_for_high_bits(spectra, packing, header.channels()) > sure_sigmas) {
        packing.big_endian = true;
        spdlog::info("{}: the higher bits of each byte are read first, since neighbouring channels then agree.",
                     header.file);
    }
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
