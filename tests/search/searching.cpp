#include "tests/search/searching.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sstream>
#include <tuple>

#include "hd/device.hpp"

namespace hd::test {
namespace {

thread_local double awaited_s = 0;

class Stream final : public Source {
public:
    Stream(const Source& source, bool surges) : source_(source), header_(source.header()), surges_(surges) {
        header_.samples = endless;
    }

    [[nodiscard]] const Header& header() const override { return header_; }
    [[nodiscard]] const Packing& packing() const override { return source_.packing(); }
    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check(first, count);
        source_.read(first, count, out);
    }
    void read_channels(std::int64_t first, std::int64_t count, int first_channel, int channels,
                       std::byte* out) const override {
        check(first, count);
        source_.read_channels(first, count, first_channel, channels, out);
    }
    [[nodiscard]] std::int64_t await(std::int64_t samples) const override {
        come_ = std::max(come_, source_.await(samples));
        awaited_s = static_cast<double>(samples) * header_.tsamp;
        return source_.await(samples);
    }
    /// With `surges_`, more has now and then come than was awaited.
    [[nodiscard]] std::int64_t available() const override {
        const auto more = static_cast<std::int64_t>(surges_ ? 20000 * std::pow(uniform(come_), 3) : 0);
        return come_ = source_.await(come_ + more);
    }
    void hold(std::int64_t samples) const override { held_ = samples; }
    void release(std::int64_t before) const override { released_ = before; }

private:
    void check(std::int64_t first, std::int64_t count) const {
        if (first < released_ - held_ || first + count > come_)
            throw std::logic_error("read outside what a stream holds");
    }

    const Source& source_;
    Header header_;
    bool surges_;
    mutable std::int64_t come_ = 0, released_ = 0, held_ = 0;
};

struct Collector : Sink {
    Found found;

    void take(const Records& records) override {
        Sink::take(records);
        found.withdrawn.insert(found.withdrawn.end(), records.withdrawn.begin(), records.withdrawn.end());
        found.early.insert(found.early.end(), records.early.begin(), records.early.end());
        found.early_s.resize(found.early.size(), awaited_s);
    }
    void alert(const Candidate& one) override {
        found.alerts.push_back(one);
        found.alerted_s.push_back(awaited_s);
    }

    void candidate(const Candidate& one) override {
        (one.reason.empty() ? found.accepted : found.rejected).push_back(one);
    }
    void masked(std::span<const MaskedRegion> regions) override {
        found.masks.insert(found.masks.end(), regions.begin(), regions.end());
    }
};

/// Times are compared in the middle of the candidate's band, where an error in DM does not move them.
bool is(const Candidate& candidate, const Pulse& pulse, double top_mhz) {
    const double high = delay_per_dm(candidate.freq_high_mhz, top_mhz);
    const double low = delay_per_dm(candidate.freq_low_mhz, top_mhz);
    const double dm_gap = candidate.dm - pulse.dm;
    const double width = std::max<double>(candidate.width_s, pulse.fwhm_s) + pulse.scattering_s;
    return std::abs(candidate.time_s - pulse.time_s + dm_gap * (low + high) / 2) < width &&
           std::abs(dm_gap) * (low - high) < 3 * width;
}

}  // namespace

std::string Found::text() const {
    std::ostringstream out;
    for (const auto* list : {&accepted, &rejected}) {
        for (const Candidate& c : std::span(*list).first(std::min<std::size_t>(list->size(), 60))) {
            out << "S/N " << c.snr << " at " << c.time_s << " s, DM " << c.dm << ", " << c.width_s << " s, "
                << c.freq_low_mhz << "-" << c.freq_high_mhz << " MHz, noise " << c.features.noise << ", masked "
                << c.features.masked_share << " " << c.reason << "\n";
        }
    }
    return out.str();
}

std::string Found::fingerprint() const {
    std::ostringstream out;
    out << std::hexfloat << summary.hits << ' ' << summary.seconds_searched << ' ' << summary.masked_share << '\n';
    for (const auto* list : {&accepted, &rejected}) {
        for (const Candidate& c : *list) {
            out << c.id << ' ' << c.snr << ' ' << c.snr_boxcar << ' ' << c.time_s << ' ' << c.dm << ' ' << c.width_s
                << ' ' << c.freq_low_mhz << ' ' << c.members << ' ' << c.features.zero_dm_ratio << c.reason << '\n';
        }
    }
    std::vector<MaskedRegion> sorted = masks;
    const auto fields = [](const MaskedRegion& m) {
        return std::tuple(m.first_sample, m.first_channel, m.end_sample, m.end_channel);
    };
    std::ranges::sort(sorted, {}, fields);
    for (const MaskedRegion& m : sorted)
        out << m.first_sample << ' ' << m.end_sample << ' ' << m.first_channel << ' ' << m.end_channel << '\n';
    return out.str();
}

int Found::count(const Pulse& pulse) const {
    return static_cast<int>(std::ranges::count_if(accepted, [&](const Candidate& c) { return is(c, pulse, top_mhz); }));
}

Candidate Found::the(const Pulse& pulse) const {
    INFO("the pulse at " << pulse.time_s << " s, DM " << pulse.dm << ", " << pulse.fwhm_s << " s wide, among\n"
                         << text());
    REQUIRE(count(pulse) == 1);
    return *std::ranges::find_if(accepted, [&](const Candidate& c) { return is(c, pulse, top_mhz); });
}

std::unique_ptr<Source> as_stream(const Source& source, bool surges) {
    return std::make_unique<Stream>(source, surges);
}

Found search(Searcher& searcher, const Source& source) {
    Collector collector;
    collector.found.summary = searcher.search(source, collector);
    collector.found.top_mhz = std::ranges::max(source.header().freq_mhz);
    return collector.found;
}

Found search_on(const std::string& device, const Source& source, Settings settings) {
    settings.device = device;
    Searcher searcher(settings);
    return search(searcher, source);
}

Found search(const Source& source, const Settings& settings) {
    Found found = search_on("cpu", source, settings);
    if (!compares_gpu) return found;
    const Found on_gpu = search_on("cuda", source, settings);
    // Sums that saturate do so in another order on the GPU, so only fainter data are sure to agree bit for bit.
    if (std::ranges::all_of(found.accepted, [](const Candidate& c) { return c.snr < 200; }) &&
        std::ranges::all_of(found.rejected, [](const Candidate& c) { return c.snr < 200; })) {
        CHECK(on_gpu.text() == found.text());
    }
    REQUIRE(on_gpu.accepted.size() == found.accepted.size());
    for (std::size_t i = 0; i < found.accepted.size(); ++i) {
        CHECK(std::abs(on_gpu.accepted[i].snr / found.accepted[i].snr - 1) < 0.01);
        CHECK(std::abs(on_gpu.accepted[i].time_s - found.accepted[i].time_s) < found.accepted[i].width_s);
    }
    return found;
}

Found search(const Simulation& simulation, const Settings& settings) { return search(*simulate(simulation), settings); }

Simulation l_band(double seconds, std::vector<Pulse> pulses, std::uint64_t seed) {
    return {.channels = 256,
            .fch1 = 1500,
            .foff = -300.0 / 256,
            .tsamp = 256e-6,
            .seconds = seconds,
            .seed = seed,
            .pulses = std::move(pulses)};
}

Settings to_dm(double dm_max) {
    Settings settings;
    settings.dm_max = dm_max;
    return settings;
}

void alter(Simulation& simulation, std::function<void(std::int64_t, int, float&)> change) {
    simulation.alter = [earlier = simulation.alter, change = std::move(change), channels = simulation.channels](
                           std::int64_t first, std::span<float> values) {
        if (earlier) earlier(first, values);
        for (std::size_t i = 0; i < values.size(); ++first) {
            for (int c = 0; c < channels; ++c) change(first, c, values[i++]);
        }
    };
}

void add_unsmeared(Simulation& simulation, const Pulse& pulse) {
    const double sigma = pulse.fwhm_s / 2.3548 / simulation.tsamp;
    const double height = pulse.snr / std::sqrt(simulation.channels * sigma * std::sqrt(std::numbers::pi));
    std::vector<double> centres(simulation.channels);
    for (int c = 0; c < simulation.channels; ++c) {
        const double delay = delay_per_dm(simulation.fch1 + c * simulation.foff, simulation.fch1);
        centres[c] = (pulse.time_s + pulse.dm * delay) / simulation.tsamp - 0.5;
    }
    alter(simulation, [=](std::int64_t t, int c, float& value) {
        const double x = (static_cast<double>(t) - centres[c]) / sigma;
        if (std::abs(x) < 5) value += static_cast<float>(height * std::exp(-x * x / 2));
    });
}

Simulation busy_sky() {
    Simulation simulation =
        l_band(14, {{.time_s = 1, .dm = 900, .snr = 12},
                    {.time_s = 3, .dm = 60, .fwhm_s = 4e-3, .snr = 150},
                    {.time_s = 6, .dm = 400, .fwhm_s = 0.06, .snr = 15},
                    {.time_s = 9, .dm = 700, .snr = 20, .band_centre_mhz = 1470, .band_fwhm_mhz = 40},
                    {.time_s = 13.8, .dm = 300, .snr = 30}});
    alter(simulation, [](std::int64_t t, int c, float& value) {
        value += static_cast<float>(0.2 * std::sin(static_cast<double>(t) / 9000) +
                                    0.05 * std::sin(static_cast<double>(t) * 0.0804));
        if (uniform(t / 500, c / 2) < 0.002) value += 3;
        if (uniform(t / 8) < 0.002) value += 0.7F;
        if (t / 100 == 300 || uniform(t / 90, c / 16 + 1000) < 0.003) value = -8;
    });
    return simulation;
}

double uniform(std::uint64_t a, std::uint64_t b) {
    std::uint64_t x = a * 0x9E3779B97F4A7C15 + b * 0xD1B54A32D192ED03 + 1;
    for (int round = 0; round < 2; ++round) x = (x ^ x >> 31) * 0xBF58476D1CE4E5B9;
    return static_cast<double>(x >> 11) * 0x1p-53;
}

}  // namespace hd::test
