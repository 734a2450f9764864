// Pulses in white noise: each is found once, where it is, with the S/N that it has.

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/search/searching.hpp"

using namespace hd;
using namespace hd::test;

namespace {

/// Noise moves a S/N by one sigma, whatever the pulse.
void check_snr(const Candidate& candidate, double ideal, double least_share = 0.93) {
    INFO("at " << candidate.time_s << " s, DM " << candidate.dm << ", " << candidate.width_s << " s wide");
    CHECK(candidate.snr > least_share * ideal - 3);
    CHECK(candidate.snr < 1.02 * ideal + 3.5);
}

Found check_all_found(const Simulation& simulation, const Settings& settings, double least_share = 0.93) {
    Found found = search(simulation, settings);
    for (const Pulse& pulse : simulation.pulses) check_snr(found.the(pulse), pulse.snr, least_share);
    INFO(found.text());
    CHECK(found.accepted.size() == simulation.pulses.size());
    return found;
}

}  // namespace

SEARCH_TEST("noise gives no candidate, and all of it counts as searched") {
    Simulation simulation = l_band(20);
    simulation.bits = GENERATE(1, 2, 8);
    const Found found = search(simulation, to_dm(1000));
    CHECK(found.accepted.empty());
    CHECK(std::abs(found.summary.seconds_searched - 20) < 1e-3);
    CHECK(found.summary.bandwidth_mhz > 299.5);
    CHECK(found.summary.masked_share < 1e-3);
}

SEARCH_TEST("a pulse has its time, DM and S/N at any width and any phase against samples, tiles and trials") {
    std::vector<Pulse> pulses;
    pulses.reserve(40);
    for (int i = 0; i < 40; ++i) {
        pulses.push_back({.time_s = 1 + 1.5 * i + uniform(i, 1),
                          .dm = 40 * std::pow(24, uniform(i, 2)),
                          .fwhm_s = 256e-6 * std::pow(100, i / 39.0),
                          .snr = 60});
    }
    const Found found = check_all_found(l_band(64, pulses), to_dm(1000));
    double squares = 0;
    double share = 0;
    for (const Pulse& pulse : pulses) {
        const Candidate candidate = found.the(pulse);
        squares += std::pow((candidate.dm - pulse.dm) / candidate.dm_error, 2) / 40;
        share += candidate.snr / pulse.snr / 40;
        CHECK(std::abs(candidate.time_s - pulse.time_s) < 0.1 * candidate.width_s + 30e-6);
        CHECK(candidate.snr_boxcar > 0.85 * candidate.snr);
    }
    CHECK(share > 0.975);
    CHECK(share < 1.005);
    CHECK(squares > 0.4);  // dm_error is a true standard error
    CHECK(squares < 2.5);
}

SEARCH_TEST("the widest pulses are found") {
    check_all_found(l_band(30, {{.time_s = 8, .dm = 900, .fwhm_s = 0.1, .snr = 30},
                                {.time_s = 20, .dm = 600, .fwhm_s = 0.2, .snr = 30}}),
                    to_dm(1000), 0.85);
}

SEARCH_TEST("pulses just above the threshold are found") {
    std::vector<Pulse> pulses;
    pulses.reserve(60);
    for (int i = 0; i < 60; ++i) {
        pulses.push_back({.time_s = 0.3 + 0.5 * i,
                          .dm = 50 + 900 * uniform(i, 3),
                          .fwhm_s = 256e-6 * std::pow(60, uniform(i, 4)),
                          .snr = 9.5});
    }
    const Found found = search(l_band(32, pulses), to_dm(1000));
    CHECK(std::ranges::count_if(pulses, [&](const Pulse& pulse) { return found.count(pulse) == 1; }) >= 57);
    CHECK(found.accepted.size() <= 60);
}

SEARCH_TEST("pulses at the ends of a file and on a block's edge are found with the S/N that the data allow") {
    const double sweep = 400 * delay_per_dm(1201.2, 1500);
    Settings settings = to_dm(1000);
    settings.block_samples = 8192;
    const std::vector<Pulse> whole{{.time_s = 0.01, .dm = 150, .snr = 30},
                                   {.time_s = 8192 * 256e-6, .dm = 300, .snr = 30},
                                   {.time_s = 2 * 8192 * 256e-6 - sweep, .dm = 400, .snr = 30},
                                   {.time_s = 5.99 - sweep, .dm = 400, .snr = 30}};
    check_all_found(l_band(6, whole), settings);

    // Half of each sweep's time is outside, which holds 42 % of the channels at the start and 58 % at the end.
    const Pulse early{.time_s = -sweep / 2, .dm = 400, .snr = 30};
    const Pulse late{.time_s = 6 - sweep / 2, .dm = 400, .snr = 30};
    settings.bands = GENERATE(1, 8);
    const Found found = search(l_band(6, {early, late}), settings);
    check_snr(found.the(early), 30 * std::sqrt(0.42));
    check_snr(found.the(late), 30 * std::sqrt(0.58));
    CHECK(found.accepted.size() == 2);
}

SEARCH_TEST("a file shorter than the longest sweep, or than a chunk, is searched as far as it goes") {
    check_all_found(l_band(0.4, {{.time_s = 0.1, .dm = 200, .snr = 25}}), to_dm(3000));
    const Found found = search(l_band(40 * 256e-6), to_dm(3000));
    CHECK(found.accepted.empty());
    CHECK(std::abs(found.summary.seconds_searched - 40 * 256e-6) < 1e-9);
}

SEARCH_TEST("a very bright pulse is one candidate, is not cleaned away, and hides no faint one") {
    const auto [dm, snr] =
        GENERATE(table<double, double>({{10, 10000}, {57, 10000}, {57, 100}, {25, 1000}, {700, 10000}}));
    const Pulse bright{.time_s = 4, .dm = dm, .fwhm_s = 2e-3, .snr = snr};
    const Pulse before{.time_s = 3.2, .dm = 300, .snr = 14};
    const Pulse after{.time_s = 4.25, .dm = dm + 100, .snr = 14};
    Simulation simulation = l_band(8, {before, bright, after});
    simulation.bits = 32;
    CAPTURE(dm, snr);
    const Candidate found = check_all_found(simulation, to_dm(1000)).the(bright);
    CHECK(std::abs(found.dm - dm) < 0.1);
    CHECK(found.features.masked_share < 0.02);
}

SEARCH_TEST("a pulse that saturates the samples is still one candidate") {
    const Pulse pulse{.time_s = 3, .dm = GENERATE(15.0, 60.0), .fwhm_s = 10e-3, .snr = 5000};
    Simulation simulation = l_band(6, {pulse});
    simulation.bits = GENERATE(2, 8);
    const Found found = search(simulation, to_dm(1000));
    CHECK(std::abs(found.the(pulse).dm - pulse.dm) < 1);
    CHECK(found.accepted.size() == 1);
}

SEARCH_TEST("cleaning spares a pulse of S/N 30 at DM 20") {
    check_all_found(l_band(6, {{.time_s = 3, .dm = 20, .fwhm_s = GENERATE(3e-4, 3e-3, 2e-2), .snr = 30}}), to_dm(1000));
}

SEARCH_TEST("each pulse of a bright pulsar is found, and they do not raise the noise") {
    std::vector<Pulse> pulses;
    const double period = GENERATE(0.089, 0.0337);
    for (int i = 0; 0.02 + i * period < 5.9; ++i) {
        pulses.push_back(
            {.time_s = 0.02 + i * period, .dm = 68, .fwhm_s = 1.5e-3, .snr = 15 * std::pow(20, uniform(i, 5))});
    }
    Simulation simulation = l_band(6, pulses);
    simulation.bits = 32;
    check_all_found(simulation, to_dm(500), 0.85);
}

SEARCH_TEST("a bright pulsar whose sweep lasts few widths keeps its S/N, although the cleaning learns it") {
    std::vector<Pulse> pulses;
    for (int i = 1; i < 60; ++i)
        pulses.push_back({.time_s = 0.4 * i, .dm = 400, .fwhm_s = 0.03, .snr = 20 * std::pow(8, uniform(i, 6))});
    check_all_found(l_band(25, pulses), to_dm(600), 0.7);
}

SEARCH_TEST("bright pulses keep their S/N in strong hum that cancels along their sweep") {
    std::vector<Pulse> pulses(14);
    for (int i = 0; i < 14; ++i) pulses[i] = {.time_s = 2 + 0.83 * i, .dm = 400, .fwhm_s = 3e-3, .snr = 30};
    Simulation simulation = l_band(15, pulses);
    constexpr double hertz = 5;
    alter(simulation, [&](std::int64_t sample, int /*channel*/, float& value) {
        value += static_cast<float>(0.25 * std::sin(6.283 * hertz * 256e-6 * static_cast<double>(sample)));
    });
    check_all_found(simulation, to_dm(600), 0.85);
}

SEARCH_TEST("sub-bursts, and pulses at one time with different DMs, are separate candidates") {
    const int count = GENERATE(2, 4);
    std::vector<Pulse> pulses{{.time_s = 4, .dm = 300, .snr = 20}, {.time_s = 4, .dm = 330, .snr = 40}};
    for (int i = 0; i < count; ++i)
        pulses.push_back({.time_s = 2 + 8e-3 * i, .dm = 200, .fwhm_s = 2e-3, .snr = 25.0 + 3 * i});
    check_all_found(l_band(6, pulses), to_dm(1000), 0.88);
}

SEARCH_TEST("a scattered pulse is one candidate near its ideal S/N") {
    const Pulse pulse{.time_s = 3, .dm = 500, .snr = GENERATE(25.0, 300.0), .scattering_s = GENERATE(5e-3, 40e-3)};
    const Candidate found = check_all_found(l_band(8, {pulse}), to_dm(1000)).the(pulse);
    CHECK(found.features.scatter_s > 0.6 * pulse.scattering_s);
    CHECK(found.features.scatter_s < 1.5 * pulse.scattering_s);
}

SEARCH_TEST("a pulse in a tenth of the band is one candidate near its ideal S/N, with its band") {
    std::vector<Pulse> pulses;
    pulses.reserve(12);
    for (int i = 0; i < 12; ++i) {
        pulses.push_back({.time_s = 0.5 + i,
                          .dm = 150.0 + 60 * i,
                          .fwhm_s = 1e-3 * (1 + i % 4),
                          .snr = i % 2 == 0 ? 13.0 : 50.0,
                          .band_centre_mhz = 1220.0 + 23.5 * i,
                          .band_fwhm_mhz = 30});
    }
    const Found found = check_all_found(l_band(14, pulses), to_dm(1000));
    for (const Pulse& pulse : pulses) {
        const Candidate candidate = found.the(pulse);
        CHECK(std::abs((candidate.freq_low_mhz + candidate.freq_high_mhz) / 2 - pulse.band_centre_mhz) < 12);
        CHECK(candidate.freq_high_mhz - candidate.freq_low_mhz < 60);
    }
    Settings full_band = to_dm(1000);
    full_band.bands = 1;
    for (const Candidate& candidate : search(l_band(14, pulses), full_band).accepted) {
        CHECK(candidate.snr < 26);
        CHECK(candidate.freq_high_mhz - candidate.freq_low_mhz > 299);
    }
}

SEARCH_TEST("any number of channels, band and sample time works") {
    const auto [channels, top, bandwidth, tsamp, seconds, dm] =
        GENERATE(table<int, double, double, double, double, double>({
            {13, 1400, 13, 1e-3, 20, 300},
            {336, 1465, 336, 1.27e-3, 10, 475},
            {1000, 8000, 4000, 10e-6, 0.4, 400},
            {16384, 800, 400, 1e-3, 3, 60},
            {28160, 1500, 500, 1e-3, 1.5, 200},
            {300, 190, 80, 10e-3, 120, 50},
        }));
    CAPTURE(channels);
    Settings settings = to_dm(1.5 * dm);
    settings.width_max = std::min(0.25, 300 * tsamp);
    check_all_found({.channels = channels,
                     .fch1 = top,
                     .foff = -bandwidth / channels,
                     .tsamp = tsamp,
                     .seconds = seconds,
                     .pulses = {{.time_s = seconds / 5, .dm = dm, .fwhm_s = 4 * tsamp, .snr = 40}}},
                    settings);
}

SEARCH_TEST("a time series, which has no DM, gives its pulses") {
    const Found found = search(Simulation{.channels = 1,
                                          .tsamp = 1e-3,
                                          .seconds = 30,
                                          .bits = 32,
                                          .pulses = {{.time_s = 12, .fwhm_s = 5e-3, .snr = 25}}},
                               Settings());
    REQUIRE(found.accepted.size() == 1);
    CHECK(std::abs(found.accepted[0].time_s - 12) < 1e-3);
    check_snr(found.accepted[0], 25);
}

SEARCH_TEST("few bits lose only what quantising must") {
    const auto [bits, kept] = GENERATE(table<int, double>({{1, 0.798}, {2, 0.939}, {4, 0.994}, {16, 1}}));
    Simulation simulation = l_band(20);
    for (int i = 0; i < 9; ++i)
        simulation.pulses.push_back({.time_s = 1.0 + 2 * i, .dm = 400, .fwhm_s = 8e-3 * (1 + i), .snr = 25});
    simulation.bits = bits;
    const Found found = search(simulation, to_dm(1000));
    double share = 0;
    for (const Pulse& pulse : simulation.pulses) share += found.the(pulse).snr / pulse.snr / kept / 9;
    CAPTURE(bits);
    CHECK(share > 0.92);
    CHECK(share < 1.04);
    CHECK(found.accepted.size() == 9);
}

SEARCH_TEST("only the DMs and the stretch that are asked for are searched") {
    const Pulse wanted{.time_s = 5, .dm = 600, .snr = 20};
    Settings settings = to_dm(800);
    settings.dm_min = 500;
    settings.start = 3.001;
    settings.duration = 4;
    const Found found = search(
        l_band(10, {{.time_s = 1, .dm = 600}, {.time_s = 4, .dm = 100}, wanted, {.time_s = 8, .dm = 600}}), settings);
    CHECK(std::abs(found.the(wanted).time_s - 5) < 3e-4);
    CHECK(found.accepted.size() == 1);
    CHECK(std::abs(found.summary.seconds_searched - 4) < 0.003);
}

SEARCH_TEST("a wide pulse in a short file keeps its S/N") {
    const auto [seconds, fwhm] = GENERATE(table<double, double>({{0.6, 0.05}, {1, 0.05}, {20, 0.1}}));
    const Pulse pulse{.time_s = 0.25, .dm = 200, .fwhm_s = fwhm, .snr = 30};
    CAPTURE(seconds);
    check_all_found(l_band(seconds, {pulse}, GENERATE(1, 2, 3)), to_dm(1000), 0.75);
}

SEARCH_TEST("a bright pulse outside the range of DMs is not passed off as one inside") {
    Settings settings = to_dm(500);
    settings.dm_min = 100;
    const Found found = search(l_band(6, {{.time_s = 1, .dm = 70, .fwhm_s = 5e-3, .snr = 100},
                                          {.time_s = 4, .dm = 600, .fwhm_s = 5e-3, .snr = 100}}),
                               settings);
    INFO(found.text());
    CHECK(std::ranges::count(found.rejected, "out-of-range", &Candidate::reason) == 1);
    REQUIRE(found.accepted.size() == 1);
    CHECK(found.accepted[0].dm == 500);
    CHECK(std::abs(found.accepted[0].features.dm_outside - 600) < 1);
}

SEARCH_TEST("a search of one DM gives every candidate that DM") {
    Settings settings = to_dm(350);
    settings.dm_min = 350;
    const Found found = check_all_found(
        l_band(6, {{.time_s = 1, .dm = 350, .snr = 11}, {.time_s = 3, .dm = 350, .fwhm_s = 8e-3, .snr = 200}}),
        settings);
    for (const Candidate& candidate : found.accepted) {
        CHECK(candidate.dm == 350);
        CHECK(candidate.features.dm_outside == 0);
    }
    const Found off = search(l_band(4, {{.time_s = 1, .dm = 345, .fwhm_s = 4e-3, .snr = 40}}), settings);
    REQUIRE(off.accepted.size() == 1);
    CHECK(off.accepted[0].dm == 350);
    CHECK(std::abs(off.accepted[0].features.dm_outside - 345) < 1);
}
