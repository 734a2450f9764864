#include "pipeline/results/export/cut.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "hd/simulate.hpp"
#include "pipeline/results/export/spectra.hpp"

namespace hd {
namespace {

Packing packing_of_cut(const Packing& raw) {
    const int needed = raw.bits + raw.summed - 1;
    if (raw.row_samples != 0 || needed > 16) return {.bits = 32, .kind = SampleKind::floating};
    return {.bits = needed <= 8 ? 8 : 16};
}

class Cut final : public Source {
public:
    Cut(const Source& raw, SampleRange range)
        : raw_(raw),
          first_(range.first),
          order_(descending_channels(raw.header())),
          header_(raw.header()),
          packing_(packing_of_cut(raw.packing())) {
        header_.samples = range.end - range.first;
        header_.start.seconds += static_cast<double>(range.first) * header_.tsamp;
        std::ranges::sort(header_.freq_mhz, std::greater());
    }

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return packing_; }

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        if (raw_.packing() == packing_ && std::ranges::is_sorted(order_)) return raw_.read(first_ + first, count, out);
        SpectraBuffer buffer;
        const kernels::Spectra spectra = buffer.read(raw_, first_ + first, static_cast<int>(count));
        if (packing_.bits == 8) convert<std::uint8_t>(spectra, out);
        if (packing_.bits == 16) convert<std::uint16_t>(spectra, out);
        if (packing_.bits == 32) convert<float>(spectra, out);
    }

private:
    template <class Value>
    void convert(const kernels::Spectra spectra, std::byte* out) const {
        const Packing& raw = spectra.packing;
        const bool raise = std::is_integral_v<Value> && raw.kind == SampleKind::signed_integer;
        const float zero = raise ? static_cast<float>(raw.summed << (raw.bits - 1)) : 0;
        for (int t = 0; t < spectra.samples; ++t) {
            for (const int channel : order_) {
                const auto value = static_cast<Value>(kernels::intensity(spectra, t, channel) + zero);
                std::memcpy(out, &value, sizeof value);
                out += sizeof value;
            }
        }
    }

    const Source& raw_;
    std::int64_t first_;
    std::vector<int> order_;
    Header header_;
    Packing packing_;
};

}  // namespace

SampleRange cut_range(const Candidate& candidate, const Header& header, double margin_s) {
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    const double sweep_s = header.dm_left(candidate.dm) * delay_per_dm(low, high);
    const double reach_s = margin_s + 4.0 * candidate.width_s;
    const auto within = [&](double sample, std::int64_t least, std::int64_t most) {
        return static_cast<std::int64_t>(std::clamp(sample, static_cast<double>(least), static_cast<double>(most)));
    };
    const double from_s = candidate.time_s + std::min(sweep_s, 0.0) - reach_s;
    const double to_s = candidate.time_s + std::max(sweep_s, 0.0) + reach_s;
    const std::int64_t first = within(from_s / header.tsamp, 0, header.samples - 1) / 8 * 8;
    return {first, within(std::ceil(to_s / header.tsamp), first + 1, header.samples)};
}

std::vector<int> descending_channels(const Header& header) {
    std::vector<int> order(header.freq_mhz.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(), [&](int channel) { return header.freq_mhz[channel]; });
    return order;
}

void write_cut(const Source& source, SampleRange range, const std::filesystem::path& path) {
    write_sigproc(Cut(source, range), path);
}

}  // namespace hd
