// A stream gives the candidates of a file, and tells of each pulse soon after its sweep.

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <future>

#include "hd/error.hpp"
#include "tests/search/searching.hpp"

using namespace hd;
using namespace hd::test;

namespace {

/// The alerts, as if they were the accepted candidates.
Found alerts_of(Found found) {
    found.accepted = found.alerts;
    found.rejected.clear();
    return found;
}

/// Seconds of data that came after the end of a pulse's sweep and before its one alert.
double latency(const Found& found, const Pulse& pulse, const Header& header) {
    const Candidate alert = alerts_of(found).the(pulse);
    const auto index = std::ranges::find(found.alerts, alert.time_s, &Candidate::time_s) - found.alerts.begin();
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    return found.alerted_s[index] - pulse.time_s - pulse.dm * delay_per_dm(low, high);
}

/// 400-800 MHz, which DM 257 sweeps in 5 s.
Simulation low_band(double seconds, std::vector<Pulse> pulses) {
    return {.channels = 256,
            .fch1 = 799.21875,
            .foff = -1.5625,
            .tsamp = 0.004,
            .seconds = seconds,
            .pulses = std::move(pulses)};
}

Found search_stream(const Source& source, const Settings& settings) {
    return search_on(compares_gpu ? "cuda" : "cpu", *as_stream(source), settings);
}

}  // namespace

TEST_ON_EACH_DEVICE("a stream gives exactly the candidates of the file, and one alert for each") {
    const Simulation sky = busy_sky();
    const auto source = simulate(sky);
    const Settings settings = to_dm(1000);
    const Found live =
        search_on(device.is_cuda() ? "cuda" : "cpu", *as_stream(*source, GENERATE(false, true)), settings);
    const Found file = search_on("cpu", *source, settings);
    CHECK(live.fingerprint() == file.fingerprint());
    CHECK(live.summary.seconds_read == file.summary.seconds_read);
    CHECK(file.alerts.empty());
    for (const Pulse& pulse : sky.pulses) {
        CHECK(alerts_of(live).the(pulse).id == 0);
        CHECK(alerts_of(live).the(pulse).trigger == live.the(pulse).trigger);
    }
    CHECK(live.alerts.size() == live.accepted.size() + live.withdrawn.size());
}

TEST_ON_EACH_DEVICE("live beams that are searched at once each give what they give alone") {
    std::vector<std::unique_ptr<Source>> sources;
    std::vector<std::future<Found>> beams;
    for (int beam = 0; beam < (device.is_cuda() ? 24 : 3); ++beam) {
        Simulation sky = l_band(4, {{.time_s = 1 + 0.1 * beam, .dm = 200, .snr = 20}}, beam);
        sky.channels = beam % 3 == 2 ? 100 : 256;
        sources.push_back(simulate(sky));
    }
    beams.reserve(sources.size());
    for (const auto& source : sources) {
        beams.push_back(std::async(std::launch::async, [&] {
            return search_on(device.is_cuda() ? "cuda" : "cpu", *as_stream(*source, true), to_dm(400));
        }));
    }
    for (std::size_t i = 0; i < beams.size(); ++i) {
        const Found alone = search_on("cpu", *sources[i], to_dm(400));
        CHECK(alone.accepted.size() == 1);
        CHECK(beams[i].get().fingerprint() == alone.fingerprint());
    }
}

TEST_CASE("live beams of one set-up each keep their own settings") {
    const auto source = simulate(l_band(2, {{.time_s = 1, .dm = 100, .snr = 20}}));
    Settings settings = to_dm(200);
    settings.device = "cpu";
    Searcher first(settings);
    Searcher alike(settings);
    settings.threshold = 30;
    Searcher strict(settings);
    CHECK(search(first, *as_stream(*source)).accepted.size() == 1);
    CHECK(search(strict, *as_stream(*source)).accepted.empty());
    CHECK(search(alike, *as_stream(*source)).accepted.size() == 1);
}

TEST_CASE("a stream may end anywhere, and be searched in part") {
    Settings settings = to_dm(300);
    for (const int samples : {40, 700, 2048, 8 * 768, 9000, 10240}) {
        const auto source = simulate(l_band(samples * 256e-6, {{.time_s = samples * 230e-6, .dm = 100, .snr = 30}}));
        settings.start = samples == 9000 ? 0.3 : 0;
        settings.duration = samples == 10240 ? 2.4 : 0;
        CAPTURE(samples);
        CHECK(search_on("cpu", *as_stream(*source), settings).fingerprint() ==
              search_on("cpu", *source, settings).fingerprint());
    }
    CHECK_THROWS_AS(search_on("cpu", *as_stream(*simulate(l_band(10 * 256e-6))), to_dm(300)), InputError);
}

TEST_CASE("pulses of any width are told of within 0.5 s and three widths, also where sweeps cross") {
    Simulation sky = l_band(19);
    sky.tsamp = GENERATE(256e-6, 1.27e-3);
    for (int i = 0; i < 24; ++i) {
        sky.pulses.push_back({.time_s = 0.3 + 0.58 * i,
                              .dm = 50 + 1400 * uniform(i, 1),
                              .fwhm_s = 5e-4 * std::pow(40, uniform(i, 2)),
                              .snr = 12 * std::pow(8, uniform(i, 3))});
    }
    sky.pulses[5].fwhm_s = 0.02;
    sky.pulses[11].fwhm_s = 0.06;
    sky.pulses[17].fwhm_s = 0.2;
    const auto source = simulate(sky);
    const Settings settings = to_dm(1500);
    const Found live = search_on("cpu", *as_stream(*source), settings);
    INFO(alerts_of(live).text());
    CHECK(live.alerts.size() == sky.pulses.size());
    for (const Pulse& pulse : sky.pulses) {
        CAPTURE(pulse.time_s, pulse.fwhm_s);
        CHECK(latency(live, pulse, source->header()) < 0.5 + 3 * live.the(pulse).width_s);
    }
}

TEST_ON_EACH_DEVICE("so are wide pulses too faint for any finer level, on the device or on the host") {
    Simulation sky = l_band(50);
    sky.tsamp = 1e-3;
    for (int i = 0; i < 10; ++i)
        sky.pulses.push_back({.time_s = 5 + 4.1 * i, .dm = 900 + 50.0 * i, .fwhm_s = 0.05 + 0.02 * i, .snr = 10.5});
    const auto source = simulate(sky);
    Settings settings = to_dm(1500);
    settings.device = device.is_cuda() ? "cuda" : "cpu";
    Searcher searcher(settings);
    searcher.expect_stream(GENERATE(HUGE_VAL, 0.0));
    const Found live = search(searcher, *as_stream(*source));
    CHECK(live.fingerprint() == search_on("cpu", *source, settings).fingerprint());
    CHECK(live.alerts.size() == sky.pulses.size());
    for (const Pulse& pulse : sky.pulses) {
        CAPTURE(pulse.time_s, pulse.fwhm_s);
        CHECK(latency(live, pulse, source->header()) < 0.5 + 3 * live.the(pulse).width_s);
        CHECK(alerts_of(live).the(pulse).trigger == live.the(pulse).trigger);
    }
}

TEST_CASE("a bright, wide pulse is not told of by the S/N of its leading edge") {
    Simulation sky{.channels = 256, .fch1 = 1580, .foff = -1.5625, .tsamp = 1e-3, .seconds = 105};
    for (int i = 0; i < 20; ++i) {
        sky.pulses.push_back({.time_s = 4 + 5 * i + uniform(i, 4),
                              .dm = 100 + 700 * uniform(i, 1),
                              .fwhm_s = 0.1 + 0.2 * uniform(i, 2),
                              .snr = 60 * std::pow(10, uniform(i, 3))});
    }
    const auto source = simulate(sky);
    const Found live = search_on("cpu", *as_stream(*source), to_dm(1000));
    for (const Pulse& pulse : sky.pulses) {
        CAPTURE(pulse.time_s, pulse.fwhm_s, pulse.snr);
        const Candidate whole = live.the(pulse);
        const auto alert = std::ranges::find(live.alerts, whole.trigger, &Candidate::trigger);
        REQUIRE(alert != live.alerts.end());
        CHECK(alert->snr > whole.snr / 2);
    }
}

SEARCH_TEST("a bright pulse with a long sweep is told of from the upper band, once") {
    const std::vector<Pulse> bright{{.time_s = 5, .dm = 600, .fwhm_s = 0.01, .snr = 100},
                                    {.time_s = 8, .dm = 400, .fwhm_s = 0.03, .snr = 30},
                                    {.time_s = 14, .dm = 750, .fwhm_s = 0.008, .snr = 400},
                                    {.time_s = 20, .dm = 500, .fwhm_s = 0.1, .snr = 18}};
    Simulation sky = low_band(44, bright);
    sky.pulses.push_back({.time_s = 11, .dm = 200, .fwhm_s = 0.01, .snr = 100});
    sky.pulses.push_back({.time_s = 25, .dm = 450, .fwhm_s = 0.03, .snr = 9.5});
    sky.pulses.push_back(
        {.time_s = 30, .dm = 550, .fwhm_s = 0.03, .snr = 50, .band_centre_mhz = 450, .band_fwhm_mhz = 60});
    const auto source = simulate(sky);
    const Found live = search_stream(*source, to_dm(800));
    CHECK(live.fingerprint() == search_on("cpu", *source, to_dm(800)).fingerprint());
    CHECK(live.alerts.size() == sky.pulses.size());
    CHECK(live.withdrawn.empty());
    REQUIRE(live.early.size() == bright.size());
    for (const Pulse& pulse : bright) {
        CAPTURE(pulse.time_s);
        const Candidate whole = live.the(pulse);
        CHECK(alerts_of(live).the(pulse).trigger == whole.trigger);
        const auto early = std::ranges::find(live.early, whole.trigger, &Candidate::trigger);
        REQUIRE(early != live.early.end());
        const double sweep_per_dm = delay_per_dm(400, sky.fch1);
        const double sent_s = live.early_s[early - live.early.begin()];
        CHECK(sent_s < pulse.time_s + pulse.dm * sweep_per_dm / 2);
        CHECK(pulse.time_s + pulse.dm * delay_per_dm(early->freq_low_mhz - sky.foff, sky.fch1) < sent_s);
        // It foretells when the sweep will end.
        CHECK(std::abs(early->time_s - pulse.time_s + (early->dm - pulse.dm) * sweep_per_dm) < 0.25);
    }
}

SEARCH_TEST("a faint fit that crosses a bright sweep does not take over its early trigger") {
    const Pulse pulse{.time_s = 10.79, .dm = 633.7, .fwhm_s = 0.3, .snr = 3000};
    const Simulation sky{
        .channels = 130, .fch1 = 190, .foff = -0.30769, .tsamp = 1e-3, .seconds = 100, .seed = 37, .pulses = {pulse}};
    Settings settings = to_dm(900);
    settings.coherent_dm = 450;
    const Found live = search_stream(*simulate(sky), settings);
    REQUIRE(!live.early.empty());
    CHECK(std::ranges::max(live.early, {}, &Candidate::snr).trigger == live.the(pulse).trigger);
}

SEARCH_TEST("interference in the upper band is not taken for the start of a sweep") {
    Simulation sky = low_band(40, {});
    alter(sky, [](std::int64_t sample, int channel, float& value) {
        if (sample % 311 == 0) value += 3;
        if (sample % 487 < 2 && channel < 60) value += 4;
        const std::int64_t burst = sample / 40;
        if (std::abs(channel - 120 * uniform(burst, 1)) < 2 && uniform(burst, 2) < 0.5) value += 3;
    });
    CHECK(search_stream(*simulate(sky), to_dm(800)).early.empty());
}

TEST_CASE("a failure of the sink ends the search of a stream, and is thrown") {
    struct Failing : Sink {
        bool at_alert = false;
        void alert(const Candidate& /*candidate*/) override {
            if (at_alert) throw OutputError("no room");
        }
        void candidate(const Candidate& /*candidate*/) override {}
        void progress(std::int64_t done, std::int64_t /*total*/) override {
            if (!at_alert && done > 0) throw OutputError("no room");
        }
    } sink;
    sink.at_alert = GENERATE(false, true);
    const auto source = simulate(l_band(3000, {{.time_s = 1, .dm = 100}}));
    Settings settings = to_dm(200);
    settings.device = "cpu";
    CHECK_THROWS_AS(Searcher(settings).search(*as_stream(*source), sink), OutputError);
}
