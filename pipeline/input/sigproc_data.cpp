// Opens a SIGPROC file, and settles from its data what its header does not say.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "pipeline/input/checks.hpp"
#include "pipeline/input/flat_source.hpp"
#include "pipeline/input/sigproc.hpp"

namespace hd::input {
namespace {

/// Room for a table of max_channels frequencies, at 20 bytes each.
constexpr std::int64_t max_header_bytes = 32 << 20;

/// Little-endian packed values, one at a time.
class Values {
public:
    Values(std::span<const std::byte> data, int bits) : data_(data), bits_(bits) {}

    [[nodiscard]] std::int64_t size() const { return std::ssize(data_) * 8 / bits_; }

    [[nodiscard]] double at(std::int64_t index, SampleKind kind) const {
        std::uint32_t word = 0;
        std::memcpy(&word, &data_[index * bits_ / 8], (bits_ + 7) / 8);
        if (bits_ == 32) return std::bit_cast<float>(word);
        const int levels = 1 << bits_;
        const int value = static_cast<int>(word >> (index * bits_ % 8)) & (levels - 1);
        return kind == SampleKind::signed_integer && value >= levels / 2 ? value - levels : value;
    }

private:
    std::span<const std::byte> data_;
    int bits_;
};

/// Read with the wrong sign, noise keeps wrapping round the ends of the range, so it jumps more from one spectrum to
/// the next. Only the first product counts, as cross terms may differ. Dropouts and saturation are left out.
/// To overrule the header (`against_header`) takes hundreds of wraps, and jumps at least twice as large.
bool looks_signed(const Values& values, const Packing& packing, std::int64_t channels, bool against_header) {
    const std::int64_t stride = channels * packing.products;
    const double top = (1 << packing.bits) - 1;
    double as_unsigned = 0;
    double as_signed = 0;
    for (std::int64_t start = 0; start + 2 * stride <= values.size(); start += stride) {
        for (std::int64_t i = start; i < start + channels; ++i) {
            const double a = values.at(i, SampleKind::unsigned_integer);
            const double b = values.at(i + stride, SampleKind::unsigned_integer);
            if (std::min(a, b) == 0 || std::max(a, b) == top) continue;
            as_unsigned += std::abs(a - b);
            as_signed +=
                std::abs(values.at(i, SampleKind::signed_integer) - values.at(i + stride, SampleKind::signed_integer));
        }
    }
    if (against_header) return as_signed < 0.5 * as_unsigned && as_unsigned > 500 * top;
    return as_signed < 0.8 * as_unsigned;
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
        spdlog::info("{}: its {} IFs look like I, Q, U, V. Searching the first.", header.file, packing.products);
        return 1;
    }
    if (from_third > 2 * from_first) {
        spdlog::info("{}: its {} IFs look like AA, BB and cross terms. Summing two.", header.file, packing.products);
    } else {
        spdlog::warn(
            "{}: its {} IFs have like levels. Summing the first two, as AA and BB; if they are I and Q, "
            "set the number of summed products to 1.",
            header.file, packing.products);
    }
    return 2;
}

/// Runs of spectra from all over the file, whose start alone may be blank.
std::vector<std::byte> sample_spectra(const File& file, const SigprocHeader& parsed) {
    const std::int64_t octet = parsed.packing.bytes(8, parsed.header.channels());
    const std::int64_t held = file.size() - parsed.size;
    const std::int64_t run = std::min(held, std::max<std::int64_t>((16 << 10) / octet, 1) * octet);
    const std::int64_t runs = run == 0 ? 0 : std::clamp<std::int64_t>(std::min(held, max_header_bytes) / run, 1, 8);
    std::vector<std::byte> spectra(runs * run);
    for (std::int64_t i = 0; i < runs; ++i) {
        file.read(parsed.size + held / octet * i / runs * octet, std::span(spectra).subspan(i * run, run));
    }
    return spectra;
}

}  // namespace

Packing settle_packing(const SigprocHeader& parsed, std::span<const std::byte> spectra, const InputOptions& options) {
    const Header& header = parsed.header;
    Packing packing = parsed.packing;
    apply(options, packing);
    const Values values(spectra, packing.bits);
    if ((packing.bits == 8 || packing.bits == 16) && !options.signed_samples) {
        // A positive `signed` means unsigned to SIGPROC and signed to PRESTO. Some writers leave the key out.
        const bool stated = packing.bits == 8 && parsed.signed_key < 0;
        if (stated || looks_signed(values, packing, header.channels(), parsed.signed_key == 0)) {
            packing.kind = SampleKind::signed_integer;
            if (!stated) spdlog::info("{}: the samples scatter about zero, so they are read as signed.", header.file);
        }
    }
    if (packing.products > 2 && !options.summed_products) packing.summed = summed_products(values, packing, header);
    return packing;
}

std::unique_ptr<Source> open_sigproc(File file, const InputOptions& options) {
    auto parsed = parse_sigproc(file.name(), file.head(4096));
    for (std::int64_t limit = 8192; !parsed; limit *= 8) {
        if (limit > max_header_bytes)
            refuse(file.name(), "the SIGPROC header has no end in {} bytes.", max_header_bytes);
        parsed = parse_sigproc(file.name(), file.head(limit));
        if (!parsed && limit >= file.size()) {
            refuse(file.name(), "the SIGPROC header is cut short at byte {}. Copy the file again.", file.size());
        }
    }
    const Packing packing = settle_packing(*parsed, sample_spectra(file, *parsed), options);
    std::vector<FilePart> parts;
    parts.push_back({.file = std::move(file), .skip = parsed->size});
    return flat_source(std::move(parsed->header), packing, std::move(parts));
}

}  // namespace hd::input
