#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "hd/inject.hpp"
#include "pipeline/analysis/completeness/estimates.hpp"
#include "pipeline/analysis/completeness/fluence.hpp"
#include "pipeline/analysis/completeness/matching.hpp"
#include "pipeline/analysis/completeness/results.hpp"
#include "pipeline/input/files/find_data.hpp"
#include "pipeline/input/simulate/noise.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "pipeline/results/tables/summary.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;
using inject::PulseMatcher;
using inject::SearchedData;

class Collector final : public Sink {
public:
    explicit Collector(std::function<void(double)> tell) : tell_(std::move(tell)) {}

    void candidate(const Candidate& candidate) override {
        candidates.push_back(candidate);
        candidates.back().cutout = {};
    }
    void progress(std::int64_t done, std::int64_t total) override {
        tell_(static_cast<double>(done) / static_cast<double>(std::max<std::int64_t>(total, 1)));
    }

    std::vector<Candidate> candidates;

private:
    std::function<void(double)> tell_;
};

/// Shares a population's pulses among observations by their lengths, and searches for them.
class InjectionRunner {
public:
    InjectionRunner(std::span<const fs::path> files, const Settings& settings,
                    const std::function<void(const InjectionProgress&)>& progress)
        : settings_(settings),
          progress_(progress),
          searcher_(settings),
          groups_(group_observations(files, input_options(settings))) {}

    Completeness run(const Population& population) {
        const std::vector<double> ends_s = measure_lengths(population);
        // A random start gives an observation that is due less than one pulse its fair chance of one.
        const double start = uniform_noise(population.seed, -1);
        for (std::size_t i = 0; i < groups_.size(); ++i) {
            const auto due =
                static_cast<std::int64_t>(ends_s[i] / ends_s.back() * static_cast<double>(population.count) + start);
            if (due > done_) attempt(i, [&] { try_pulses(i, due - done_); });
            done_ = due;
        }
        if (result_.injections.empty()) refuse_all();
        return std::move(result_);
    }

private:
    [[nodiscard]] std::unique_ptr<Source> open(std::size_t i) const {
        return open_observation(groups_[i], input_options(settings_));
    }

    [[noreturn]] void refuse_all() const {
        throw InputError(fmt::format("None of the {} observations gave results.", groups_.size()));
    }

    void attempt(std::size_t i, const std::function<void()>& work) {
        const auto fail = [&](const Error& error) {
            if (groups_.size() == 1) throw;
            record_failure(result_.observations[i], error);
        };
        try {
            work();
        } catch (const InputError& error) {
            fail(error);
        } catch (const ConfigError& error) {  // a setting that does not suit this file
            fail(error);
        }
    }

    /// Fits the population to the longest observation. Returns the seconds in each and all before it.
    std::vector<double> measure_lengths(const Population& population) {
        std::optional<SearchedData> longest;
        std::vector<double> ends_s;
        double total_s = 0;
        for (std::size_t i = 0; i < groups_.size(); ++i) {
            result_.observations.push_back({.file = groups_[i].front().string(), .folder = {}, .error = {}});
            attempt(i, [&] {
                const Header header = open(i)->header();
                if (population.radiometer) std::ignore = population.radiometer->noise_jy(header);  // refuses early
                const SearchedData searched(header, settings_);
                total_s += searched.seconds;
                if (!longest || searched.seconds > longest->seconds) longest = searched;
            });
            ends_s.push_back(total_s);
        }
        if (!longest) refuse_all();
        result_.population = inject::with_defaults(population, *longest, settings_);
        return ends_s;
    }

    void try_pulses(std::size_t observation, std::int64_t count) {
        const auto data = open(observation);
        const SearchedData searched(data->header(), settings_);
        const std::uint64_t seed = random_word(result_.population.seed, static_cast<std::int64_t>(observation));
        std::vector<Injection> injections = inject::draw(result_.population, searched, count, seed);
        warn_of_long_sweeps(data->header(), searched, injections);

        const int passes = injections.back().pass;
        const auto search = [&](const Source& source, int pass) {
            Collector collector([&](double share) {
                const double own = static_cast<double>(count) * (pass + share) / (passes + 1);
                const double all = (static_cast<double>(done_) + own) / static_cast<double>(result_.population.count);
                if (progress_) progress_({.share = all, .pass = pass, .passes = passes});
            });
            collector.progress(0, 1);
            searcher_.search(source, collector);
            collector.progress(1, 1);
            return PulseMatcher(searched, std::move(collector.candidates));
        };
        const PulseMatcher without = search(*data, 0);
        for (int pass = 1; pass <= passes; ++pass) {
            const auto own = std::ranges::equal_range(injections, pass, {}, &Injection::pass);
            std::vector<Pulse> pulses;
            std::ranges::transform(own, std::back_inserter(pulses), &Injection::pulse);
            std::unique_ptr<Source> source;
            with_threads(settings_, [&] { source = with_pulses(*data, pulses, random_word(seed, -pass)); });
            const PulseMatcher with = search(*source, pass);
            for (Injection& injection : own) {
                injection.observation = observation;
                with.judge(injection, without);
            }
        }
        if (const auto& radiometer = result_.population.radiometer) {
            for (Injection& injection : injections)
                injection.fluence_jy_ms = inject::fluence_jy_ms(injection.pulse, data->header(), *radiometer);
        }
        std::ranges::stable_sort(injections, {}, [](const Injection& injection) { return injection.pulse.time_s; });
        std::ranges::move(injections, std::back_inserter(result_.injections));
    }

    static void warn_of_long_sweeps(const Header& header, const SearchedData& searched,
                                    std::span<const Injection> injections) {
        const auto too_long = std::ranges::count_if(injections, [&](const Injection& injection) {
            const Range crossing = searched.crossing(injection.pulse);
            return crossing.high - crossing.low > searched.seconds;
        });
        if (too_long == 0) return;
        spdlog::warn(
            "{}: {} of {} pulses take longer than its {:.4g} s to cross the band, so part of their S/N is outside.",
            header.file, too_long, injections.size(), searched.seconds);
    }

    const Settings& settings_;
    const std::function<void(const InjectionProgress&)>& progress_;
    Searcher searcher_;
    std::vector<std::vector<fs::path>> groups_;
    Completeness result_;
    std::int64_t done_ = 0;  ///< pulses that earlier observations were due
};

}  // namespace

Completeness measure_completeness(std::span<const fs::path> files, const Settings& settings,
                                  const Population& population, const Destination& destination,
                                  const std::function<void(const InjectionProgress&)>& progress) {
    if (files.empty()) throw ConfigError("There is nothing to add pulses to. Name at least one file.");
    inject::validate(population);
    if (population.radiometer) population.radiometer->validate();
    check_named(destination);
    inject::ResultFiles results(destination);
    Completeness completeness =
        InjectionRunner(find_data(files, destination.folder), settings, progress).run(population);

    inject::Tally all, bright;
    for (const Injection& injection : completeness.injections) {
        all.add(injection);
        if (inject::is_bright(injection, settings.threshold)) bright.add(injection);
    }
    completeness.share_found = all.share_found();
    completeness.recovered = bright.recovered();
    completeness.snr_50 = inject::snr_at(0.5, completeness.injections);
    completeness.snr_90 = inject::snr_at(0.9, completeness.injections);
    // A share at a fluence rests on the shares at all S/Ns, so those that were tried must span the change.
    if (population.radiometer && !std::isnan(completeness.snr_50.value)) {
        const inject::FluenceCompleteness shares(completeness);
        completeness.fluence_50 = shares.fluence_at(0.5, completeness.snr_50);
        if (!std::isnan(completeness.snr_90.value))
            completeness.fluence_90 = shares.fluence_at(0.9, completeness.snr_90);
    }
    results.commit(completeness, settings);
    return completeness;
}

}  // namespace hd
