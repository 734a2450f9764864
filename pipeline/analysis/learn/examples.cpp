#include "pipeline/analysis/learn/examples.hpp"

#include <algorithm>
#include <random>

#include "hd/inject.hpp"
#include "pipeline/results/store/searched_data.hpp"

namespace hd {
namespace {

/// The widths of the bursts, in samples, and the least room that each has, in its widths.
constexpr double narrowest_samples = 1, widest_samples = 40;
constexpr double room_widths = 50;
/// An observation too short to hold its share of the bursts is searched up to this often.
constexpr int most_passes = 5;

void add_example(const Candidate& candidate, bool real, std::vector<Example>& examples) {
    if (auto inputs = score_inputs(candidate)) examples.push_back({std::move(*inputs), real});
}

/// Draws bursts of all the shapes that the score must go on knowing.
class BurstMaker {
public:
    BurstMaker(const Origin& origin, std::uint64_t seed)
        : header_(origin.header),
          settings_(origin.searched),
          bottom_(std::ranges::min(header_.freq_mhz)),
          top_(std::ranges::max(header_.freq_mhz)),
          random_(seed) {}

    /// Its components, which share a DM.
    std::vector<Pulse> burst_at(double time_s) {
        const double band = top_ - bottom_;
        const double dm_min = header_.dm_left(std::max(settings_.dm_min, header_.removed_dm));
        Pulse pulse{.time_s = time_s,
                    .dm = std::lerp(dm_min, header_.dm_left(settings_.dm_max), log_even(0.02, 1)),
                    .fwhm_s = header_.tsamp * log_even(narrowest_samples, widest_samples),
                    .snr = settings_.threshold * log_even(1.1, 12)};
        if (chance(0.25)) pulse.scattering_s = pulse.fwhm_s * log_even(0.3, 4);
        if (band == 0 || chance(0.35)) return {pulse};
        pulse.band_centre_mhz = bottom_ + band * even();
        pulse.band_fwhm_mhz = band * log_even(0.08, 1);
        if (chance(0.3)) pulse.drift_mhz_per_s = -pulse.band_fwhm_mhz / pulse.fwhm_s / log_even(0.3, 2);
        if (chance(0.55)) return {pulse};
        const bool steps = chance(0.5);  // sub-bursts that step down in frequency, or else scintles
        std::vector<Pulse> parts(steps ? 3 : 8, pulse);
        for (double i = 0; Pulse& part : parts) {
            part.snr *= log_even(0.3, 1.5) / std::sqrt(static_cast<double>(parts.size()));
            part.time_s += steps ? 2 * i * pulse.fwhm_s : 0;
            const double stepped = std::max(pulse.band_centre_mhz - i++ * pulse.band_fwhm_mhz / 2, bottom_);
            part.band_centre_mhz = steps ? stepped : bottom_ + band * even();
            if (steps) continue;
            part.band_fwhm_mhz = band * log_even(0.02, 0.15);
            part.drift_mhz_per_s = 0;
        }
        return parts;
    }

    [[nodiscard]] bool is_of(const Candidate& c, const Pulse& pulse) const {
        return std::ranges::all_of(std::array{c.freq_low_mhz, c.freq_high_mhz}, [&](double mhz) {
            const double found = c.time_s + header_.dm_left(c.dm) * delay_per_dm(mhz, top_);
            return std::abs(found - pulse.time_s - pulse.dm * delay_per_dm(mhz, top_)) < 3 * (c.width_s + pulse.fwhm_s);
        });
    }

    double even() { return static_cast<double>(random_()) / (std::mt19937::max() + 1.0); }

private:
    double log_even(double low, double high) { return low * std::pow(high / low, even()); }
    bool chance(double probability) { return even() < probability; }

    const Header& header_;
    const Settings& settings_;
    double bottom_, top_;
    std::mt19937 random_;
};

class AcceptedSink final : public Sink {
public:
    explicit AcceptedSink(std::function<void(double)> tell) : tell_(std::move(tell)) {}

    void candidate(const Candidate& candidate) override {
        if (candidate.reason.empty()) found.emplace_back(candidate).cutout = {};
    }
    void progress(std::int64_t done, std::int64_t total) override {
        tell_(static_cast<double>(done) / static_cast<double>(std::max<std::int64_t>(total, 1)));
    }

    std::vector<Candidate> found;

private:
    std::function<void(double)> tell_;
};

void add_injected(const Store& store, std::int64_t count, std::uint64_t seed, const InjectedOptions& options,
                  std::vector<Example>& examples) {
    const Origin& origin = store.origin();
    const std::unique_ptr<Source> data = open_data(origin, options.data_folder);
    Settings settings = origin.searched;
    settings.device = options.device;
    settings.threads = options.threads;
    settings.weights.clear();
    Background background = store.background();
    if (background.seconds == 0) {
        settings.background = true;
        AcceptedSink ignored([&](double /*share*/) { options.progress(0); });
        background = Searcher(settings).search(*data, ignored).background;
    }
    for (const Candidate& candidate : background.candidates) add_example(candidate, false, examples);
    if (count == 0) return;

    settings.background = false;
    Searcher searcher(settings);
    BurstMaker maker(origin, seed);
    const auto samples = static_cast<double>(origin.extent.samples);
    const auto places = std::clamp<std::int64_t>(std::llround(samples / widest_samples / room_widths), 1, count);
    const auto passes = std::min<std::int64_t>((count + places - 1) / places, most_passes);
    for (std::int64_t pass = 0; pass < passes; ++pass) {
        std::vector<Pulse> pulses;
        for (std::int64_t i = 0; i < places; ++i) {
            const double share = (static_cast<double>(i) + maker.even() / 2) / static_cast<double>(places);
            const double time_s =
                (static_cast<double>(origin.extent.first_sample) + share * samples) * origin.header.tsamp;
            std::ranges::copy(maker.burst_at(time_s), std::back_inserter(pulses));
        }
        AcceptedSink sink(
            [&](double share) { options.progress((static_cast<double>(pass) + share) / static_cast<double>(passes)); });
        searcher.search(*with_pulses(*data, pulses, seed), sink);
        for (const Candidate& candidate : sink.found) {
            if (std::ranges::any_of(pulses, [&](const Pulse& pulse) { return maker.is_of(candidate, pulse); }))
                add_example(candidate, true, examples);
        }
    }
}

}  // namespace

std::vector<Example> labelled_examples(std::span<const LabelledRun> runs) {
    std::vector<Example> examples;
    for (const LabelledRun& run : runs) {
        for (const Candidate& c : run.candidates) {
            if (!c.label.empty() || c.fetch >= 0)
                add_example(c, c.label.empty() ? c.fetch > 0.5F : c.label == "real", examples);
        }
    }
    return examples;
}

std::vector<Example> injected_examples(std::span<const std::filesystem::path> stores, const InjectedOptions& options) {
    std::vector<Example> examples;
    const std::int64_t total = std::ssize(stores);
    for (std::int64_t i = 0; i < total; ++i) {
        InjectedOptions own = options;
        own.progress = [&](double share) {
            options.progress((static_cast<double>(i) + share) / static_cast<double>(total));
        };
        const Store store(stores[i]);
        try {
            add_injected(store, options.count * (i + 1) / total - options.count * i / total, i + 1, own, examples);
        } catch (const InputError& error) {
            throw InputError(stores[i].string() + ": its data cannot be searched again: " + error.what() + ".");
        }
    }
    return examples;
}

}  // namespace hd
