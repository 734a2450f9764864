// A stream gives the candidates of a file, and tells of each pulse soon after its sweep.

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "hd/error.hpp"
#include "pipeline/search/herald.hpp"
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

}  // namespace

TEST_CASE("a stream gives exactly the candidates of the file, and one alert for each") {
    const Simulation sky = busy_sky();
    const auto source = simulate(sky);
    Settings settings = to_dm(1000);
    settings.one_pass = GENERATE(false, true);
    const Found live = search_on("auto", *as_stream(*source), settings);
    const Found file = search_on("cpu", *source, settings);
    CHECK(live.fingerprint() == file.fingerprint());
    CHECK(live.summary.seconds_read == file.summary.seconds_read);
    CHECK(file.alerts.empty());
    for (const Pulse& pulse : sky.pulses) CHECK(alerts_of(live).the(pulse).id == 0);
}

TEST_CASE("a stream may end anywhere, and be searched in part") {
    Settings settings = to_dm(300);
    settings.one_pass = GENERATE(false, true);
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

TEST_CASE("pulses up to 20 ms wide are told of within 0.9 s of data, also where sweeps cross") {
    Simulation sky = l_band(19);
    sky.tsamp = GENERATE(256e-6, 1.27e-3);
    for (int i = 0; i < 24; ++i) {
        sky.pulses.push_back({.time_s = 0.3 + 0.58 * i,
                              .dm = 50 + 1400 * uniform(i, 1),
                              .fwhm_s = 5e-4 * std::pow(40, uniform(i, 2)),
                              .snr = 12 * std::pow(8, uniform(i, 3))});
    }
    sky.pulses[5].fwhm_s = 0.02;
    const auto source = simulate(sky);
    Settings settings = to_dm(1500);
    settings.one_pass = GENERATE(false, true);
    const Found live = search_on("cpu", *as_stream(*source), settings);
    INFO(alerts_of(live).text());
    CHECK(live.alerts.size() == sky.pulses.size());
    for (const Pulse& pulse : sky.pulses) CHECK(latency(live, pulse, source->header()) < 0.9);
}

TEST_CASE("a pulse is told of once, unless a far brighter sweep proves the first alert wrong") {
    struct Counter : Sink {
        int alerts = 0;
        void alert(const Candidate& /*candidate*/) override { ++alerts; }
        void candidate(const Candidate& /*candidate*/) override {}
    } sink;
    const auto pulse = [](double dm, float snr, float width_s, float low_mhz) {
        Candidate made;
        made.time_s = 10 - dm * delay_per_dm(1560, 1580);
        std::tie(made.dm, made.snr, made.width_s) = std::tuple(dm, snr, width_s);
        std::tie(made.freq_low_mhz, made.freq_high_mhz) = std::pair(low_mhz, 1580.0F);
        return made;
    };
    Herald herald(sink, 1580);
    herald.alert(pulse(100, 8, 0.03F, 1540));
    herald.candidate(pulse(120, 8.5F, 0.02F, 1540));
    CHECK(sink.alerts == 1);
    herald.alert(pulse(500, 40, 0.002F, 1180));
    herald.candidate(pulse(500.5, 70, 0.002F, 1180));
    CHECK(sink.alerts == 2);
}

TEST_CASE("a failure in either pass over a stream ends both, and is thrown") {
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
