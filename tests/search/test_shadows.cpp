// What one event takes from the S/N of another.

#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "pipeline/search/sift/sifter.hpp"
#include "tests/search/searching.hpp"

using namespace hd;
using namespace hd::test;

SEARCH_TEST("a bright burst of uncertain DM, whose sweep the data cut off, takes nothing from those before it") {
    const std::vector<Pulse> earlier{{.time_s = 3, .dm = 300, .fwhm_s = 0.005, .snr = 14},
                                     {.time_s = 4.2, .dm = 300, .fwhm_s = 0.005, .snr = 14}};
    const Pulse last{
        .time_s = 5.3, .dm = 1200, .fwhm_s = 0.15, .snr = 300, .band_centre_mhz = 1440, .band_fwhm_mhz = 40};
    Simulation simulation = l_band(6, earlier, GENERATE(1, 2));
    const Found alone = search(simulation, to_dm(1500));
    simulation.pulses.push_back(last);
    const Found found = search(simulation, to_dm(1500));
    CHECK(found.accepted.back().snr > 0.8 * last.snr);
    for (const Pulse& pulse : earlier) CHECK(found.the(pulse).snr == Catch::Approx(alone.the(pulse).snr).epsilon(0.02));
}

TEST_CASE("narrow-band interference on a burst's sweep lends it nothing outside its own band") {
    const auto source = simulate(l_band(1));
    const Band band(source->header(), {});
    const auto event_in = [&](int channels, float snr) {
        const auto bottom = static_cast<float>(band.edge(band.coarse[channels - 1].end));
        Event event = unmeasured(band, {{5, 400, 0.01F, snr, 0, bottom}, 1}, 7);
        event.candidate.event = channels;
        return event;
    };
    const Event burst = event_in(band.coarse_count(), 15);
    Event interference = event_in(2, 35);
    interference.candidate.features.peak_share = 1;
    for (std::size_t g = 0; g < burst.footprint.size(); ++g) interference.footprint[g].snr += burst.footprint[g].snr;

    Sifter sifter(band, {.sweep_s = 1,
                         .width_max = 0.25,
                         .slow_width_max = 0.25,
                         .tells_dm = true,
                         .tells_narrow = true,
                         .dm_min = 0,
                         .dm_max = 1000,
                         .removed_dm = 0});
    sifter.add({burst, interference});
    const std::vector<Candidate> judged = sifter.close(HUGE_VAL);
    REQUIRE(judged.size() == 2);
    CHECK(judged[0].reason.empty());
    CHECK(judged[0].snr == Catch::Approx(15));
    CHECK(judged[1].reason == "narrow");
}
