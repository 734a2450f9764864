// What one event takes from another: its S/N, or its trigger.

#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "pipeline/search/sift/provisional.hpp"
#include "tests/search/bench.hpp"
#include "tests/search/searching.hpp"

using namespace hd;
using namespace hd::test;

namespace {

/// A measured event at DM 400 and 10 ms wide, in the highest coarse `channels`. Its number is its S/N.
Event event_at(const Plan& plan, double time_s, int snr, int channels) {
    const auto bottom = static_cast<float>(plan.band.edge(plan.band.coarse[channels - 1].end));
    Event event = unmeasured(plan.band, {{time_s, 400, 0.01F, static_cast<float>(snr), 0, bottom}, 1}, 7);
    event.candidate.event = snr;
    return event;
}

}  // namespace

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
    const Plan plan = plan_for(256, 1500, 300, 256e-6, to_dm(1000));
    const Event burst = event_at(plan, 5, 15, plan.band.coarse_count());
    Event interference = event_at(plan, 5, 35, 2);
    interference.candidate.features.peak_share = 1;
    for (std::size_t g = 0; g < burst.footprint.size(); ++g) interference.footprint[g].snr += burst.footprint[g].snr;

    Sifter sifter(plan.band, rules_of(plan));
    sifter.add({burst, interference});
    const std::vector<Candidate> judged = sifter.close(HUGE_VAL);
    REQUIRE(judged.size() == 2);
    CHECK(judged[0].reason.empty());
    CHECK(judged[0].snr == Catch::Approx(15));
    CHECK(judged[1].reason == "narrow");
}

TEST_CASE("a burst triggers at once although a poorer fit of it was measured first, and rejected") {
    const Plan plan = plan_for(256, 1500, 300, 256e-6, to_dm(1000));
    Event poorer = event_at(plan, 5, 18, plan.band.coarse_count());
    poorer.candidate.features.line_ratio = 2;
    ProvisionalCandidates live(plan);
    Records records{.final_until = 0};
    live.add({poorer}, 6, records);
    CHECK(records.provisional.empty());
    live.add({event_at(plan, 5, 21, plan.band.coarse_count())}, 6.1, records);
    REQUIRE(records.provisional.size() == 1);
    CHECK(records.provisional[0].snr == Catch::Approx(21));
}

TEST_CASE("a candidate that was sent keeps its trigger when an earlier one beside it is accepted too") {
    const Plan plan = plan_for(256, 1500, 300, 256e-6, to_dm(1000));
    const Event sent = event_at(plan, 5, 21, plan.band.coarse_count());
    const Event beside = event_at(plan, 4.996, 12, plan.band.coarse_count());
    ProvisionalCandidates live(plan);
    Records first{.final_until = 0};
    live.add({sent}, 6, first);
    REQUIRE(first.provisional.size() == 1);

    Records last{.candidates = {beside.candidate, sent.candidate}, .final_until = 10};
    live.add({}, 30, last);
    CHECK(last.candidates[1].trigger == first.provisional[0].trigger);
    REQUIRE(last.provisional.size() == 1);
    CHECK(last.provisional[0].event == beside.candidate.event);
    CHECK(last.candidates[0].trigger == last.provisional[0].trigger);
}
