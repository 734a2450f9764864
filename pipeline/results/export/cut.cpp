#include "pipeline/results/export/cut.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "pipeline/results/export/spectra.hpp"

namespace hd {
namespace {

/// Raw values are read about this many at a time.
constexpr int values_per_read = 1 << 20;

Packing packing_of_cut(const Packing& raw, Averaging averaging) {
    const auto terms = static_cast<std::uint64_t>(raw.summed * averaging.samples * averaging.channels);
    const int needed = raw.bits + static_cast<int>(std::bit_width(terms - 1));
    if (raw.row_samples != 0 || needed > 16) return {.bits = 32, .kind = SampleKind::floating};
    return {.bits = needed <= 8 ? 8 : 16};
}

class Cut final : public Source {
public:
    Cut(const Source& raw, SampleRange range, Averaging averaging, const std::function<void(double)>& progress)
        : raw_(raw),
          first_(range.first),
          averaging_(averaging),
          progress_(progress),
          order_(descending_channels(raw.header())),
          header_(averaged_header(raw.header(), range, averaging)),
          packing_(packing_of_cut(raw.packing(), averaging)) {}

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return packing_; }

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        progress_(static_cast<double>(first) / static_cast<double>(header_.samples));
        if (averaging_ == Averaging{} && raw_.packing() == packing_ && std::ranges::is_sorted(order_))
            return raw_.read(first_ + first, count, out);
        const SampleRange range{first_ + first * averaging_.samples, first_ + (first + count) * averaging_.samples};
        if (packing_.bits == 8) convert<std::uint8_t>(range, out);
        if (packing_.bits == 16) convert<std::uint16_t>(range, out);
        if (packing_.bits == 32) convert<float>(range, out);
    }

private:
    template <class Value>
    void convert(SampleRange range, std::byte* out) const {
        const Packing& raw = raw_.packing();
        const bool raise = std::is_integral_v<Value> && raw.kind == SampleKind::signed_integer;
        const auto zero = static_cast<float>(raise ? averaging_.samples * raw.summed << (raw.bits - 1) : 0);
        const std::int64_t step = kernels::round_up(kernels::divide_up(values_per_read, raw_.header().channels()), 8);
        SpectraBuffer buffer;
        std::vector<float> sums(order_.size());
        for (std::int64_t first = range.first; first < range.end; first += step) {
            const kernels::Spectra spectra =
                buffer.read(raw_, first, static_cast<int>(std::min(step, range.end - first)));
            progress_(static_cast<double>(first - first_) / static_cast<double>(header_.samples * averaging_.samples));
            for (int t = 0; t < spectra.samples; ++t) {
                add_spectrum(spectra, t, sums);
                if ((first + t + 1 - range.first) % averaging_.samples != 0) continue;
                for (auto channel = order_.begin(); channel != order_.end(); out += sizeof(Value)) {
                    float sum = 0;
                    for (const auto end = channel + averaging_.channels; channel != end; ++channel)
                        sum += std::exchange(sums[*channel], 0) + zero;
                    const auto value = static_cast<Value>(sum);
                    std::memcpy(out, &value, sizeof value);
                }
            }
        }
    }

    static void add_spectrum(const kernels::Spectra spectra, int t, std::span<float> sums) {
        for (int channel = 0; channel < spectra.channels; ++channel)
            sums[channel] += kernels::intensity(spectra, t, channel);
    }

    const Source& raw_;
    std::int64_t first_;
    Averaging averaging_;
    const std::function<void(double)>& progress_;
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

Header averaged_header(Header header, SampleRange range, Averaging averaging) {
    header.samples = (range.end - range.first) / averaging.samples;
    header.start.seconds += static_cast<double>(range.first) * header.tsamp;
    header.tsamp *= static_cast<double>(averaging.samples);
    std::vector<double>& freq_mhz = header.freq_mhz;
    std::ranges::sort(freq_mhz, std::greater());
    const std::size_t group = averaging.channels, groups = freq_mhz.size() / group;
    for (std::size_t i = 0; i < groups; ++i) freq_mhz[i] = (freq_mhz[i * group] + freq_mhz[(i + 1) * group - 1]) / 2;
    freq_mhz.resize(groups);
    header.channel_mhz *= static_cast<double>(group);
    return header;
}

void write_cut(const Source& source, SampleRange range, const std::filesystem::path& path, Flush flush,
               Averaging averaging, const std::function<void(double)>& progress) {
    write_sigproc(Cut(source, range, averaging, progress), path, flush);
}

}  // namespace hd
