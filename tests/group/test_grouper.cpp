#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <map>

#include "hd/error.hpp"
#include "hd/group.hpp"
#include "hd/label.hpp"
#include "kernels/group/coincide.hpp"
#include "tests/group/inputs.hpp"
#include "tests/support/devices.hpp"

using hd::Group;
using hd::Grouper;
using hd::GroupMethod;
using hd::Hit;

namespace {

constexpr double forever = std::numeric_limits<double>::infinity();
constexpr hd::GroupLimits limits{0.27, 3000, inputs::full_delay, inputs::full_delay / 25};

double end(const Hit& hit) { return hit.time + hit.dm * limits.delay_max; }

std::vector<Hit> within_limits(const inputs::Sky& sky, unsigned seed) {
    auto hits = inputs::hits(sky, seed);
    std::erase_if(hits, [](const Hit& hit) { return hit.dm > limits.dm_max; });
    return hits;
}

std::vector<Group> sorted(std::vector<Group> groups) {
    std::ranges::sort(groups, {}, [](const Group& group) { return std::pair(group.best.time, group.best.dm); });
    return groups;
}

std::vector<Group> at_once(GroupMethod method, const std::vector<Hit>& hits, hd::Device device = {}) {
    Grouper grouper(method, {}, device, limits);
    grouper.add(hits);
    return grouper.close(forever);
}

/// Feeds the hits in shuffled pieces of random length, some of them early, and checks the promises on the way.
std::vector<Group> in_pieces(GroupMethod method, std::vector<Hit> hits, double step, unsigned seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<> piece(0, step);
    std::ranges::sort(hits, {}, [](const Hit& hit) { return hd::arrival(hit); });
    Grouper grouper(method, {}, {}, limits);
    std::vector<Group> groups;
    auto next = hits.begin();
    for (double before = -forever, now = hd::arrival(*next); grouper.earliest_open() <= hd::arrival(hits.back());) {
        now += piece(random);
        const double ahead = now + piece(random);
        const auto last = std::find_if(next, hits.end(), [&](const Hit& hit) { return hd::arrival(hit) >= ahead; });
        std::vector<Hit> some(next, last);
        std::ranges::shuffle(some, random);
        grouper.add(some);
        next = last;
        const double earliest = grouper.earliest_open();
        for (const Group& group : grouper.close(now)) {
            REQUIRE(hd::arrival(group.best) >= earliest);
            REQUIRE(end(group.best) > before - grouper.lag());
            groups.push_back(group);
        }
        REQUIRE(grouper.earliest_open() > now - 2 * (grouper.lag() + limits.dm_max * limits.delay_max));
        before = now;
    }
    return sorted(groups);
}

GroupMethod each_method() { return hd::parse_group_method(GENERATE("snr", "min-label", "dbscan", "kmeans")); }

}  // namespace

TEST_ON_EACH_DEVICE("Groups do not depend on how hits are split, their order or the device") {
    const auto method = each_method();
    unsigned seed = 0;
    for (const inputs::Sky& sky : {inputs::Sky{.pulses = 60, .seconds = 60},
                                   {.pulses = 200, .start = 3e7, .seconds = 20, .dm_max = 500, .bands = 1},
                                   {.pulses = 500, .members = 6, .start = -5, .seconds = 15, .dm_max = 100}}) {
        const auto hits = within_limits(sky, ++seed);
        const auto groups = sorted(at_once(method, hits, device));
        std::size_t members = 0;
        for (const Group& group : groups) members += group.members;
        CHECK(members == hits.size());
        for (const double step : {0.4, 9.0}) CHECK((in_pieces(method, hits, step, seed) == groups));
    }
}

TEST_CASE("Short of the horizon, groups are those of labelling everything at once") {
    const auto hits = within_limits({.pulses = 150, .members = 20, .scatter = 1.5, .octaves = 6}, 5);
    for (const auto labelling : {hd::Labelling::snr, hd::Labelling::min_label}) {
        std::map<int, Group> by_label;
        const auto labels = hd::label(hits, {}, labelling, {});
        for (std::size_t i = 0; i < hits.size(); ++i) {
            Group& group = by_label[labels[i]];
            if (group.members++ == 0 || hits[i].snr > group.best.snr) group.best = hits[i];
        }
        std::multimap<float, std::int64_t> expected;
        for (const auto& [label, group] : by_label) expected.emplace(group.best.snr, group.members);
        const auto groups =
            in_pieces(labelling == hd::Labelling::snr ? GroupMethod::snr : GroupMethod::min_label, hits, 0.1, 1);
        std::vector<std::pair<float, std::int64_t>> found;
        found.reserve(groups.size());
        for (const Group& group : groups) found.emplace_back(group.best.snr, group.members);
        CHECK(std::ranges::is_permutation(found, decltype(found)(expected.begin(), expected.end())));
    }
}

TEST_CASE("A lone pulse leaves a few of its own widths after its sweep ends") {
    Grouper grouper(each_method(), {}, {}, limits);
    const Hit top{10, 2000, 1e-3F, 9, 0, inputs::full_delay / 8};
    const Hit full{10, 2000, 1e-3F, 20, 0, inputs::full_delay};
    const Hit later{20, 2000, 1e-3F, 20, 0, inputs::full_delay};
    grouper.add({&top, 1});
    CHECK(grouper.close(hd::arrival(full)).empty());
    CHECK(grouper.earliest_open() == hd::arrival(top));
    grouper.add(std::vector{full, later});
    CHECK(grouper.close(20) == std::vector<Group>{{full, 2}});
    CHECK(grouper.close(hd::arrival(later) + 0.003).empty());
    CHECK(grouper.close(hd::arrival(later) + 0.02) == std::vector<Group>{{later, 1}});
}

TEST_CASE("Every method gives about one group for each pulse") {
    // As a search reports them: for each width and band a peak, off by part of that width, and fainter as they differ.
    std::mt19937 random(1);
    std::normal_distribution<> error(0, 0.3);
    std::vector<Hit> hits;
    std::vector<Hit> pulses;
    for (int pulse = 0; pulse < 100; ++pulse) {
        const double width = 2.5e-4 * (1U << pulse % 6);
        const double snr = 8 + 0.4 * pulse;
        pulses.push_back(
            {2.0 * pulse, 1500, static_cast<float>(width), static_cast<float>(snr), 0, inputs::full_delay});
        hits.push_back(pulses.back());
        for (int octave = -2; octave < 5; ++octave) {
            for (const auto& [top, bottom] :
                 {std::pair{0.0F, 1.0F}, {0, 0.5F}, {0.25F, 0.75F}, {0.5F, 1}, {0.75F, 1}}) {
                Hit hit{0,
                        0,
                        static_cast<float>(std::ldexp(width, octave)),
                        static_cast<float>(0.95 * snr * std::sqrt(std::ldexp(bottom - top, -std::abs(octave)))),
                        top * inputs::full_delay,
                        bottom * inputs::full_delay};
                const double dm_error = 2 * error(random) * hit.width / (hit.delay_bottom - hit.delay_top);
                hit.dm = static_cast<float>(1500 + dm_error);
                hit.time = 2.0 * pulse + error(random) * hit.width - dm_error * (hit.delay_top + hit.delay_bottom) / 2;
                if (hit.snr > 6) hits.push_back(hit);
            }
        }
    }
    const auto groups = at_once(each_method(), hits);
    CHECK(groups.size() <= 105);
    for (const Hit& pulse : pulses) CHECK(std::ranges::count(groups, pulse, &Group::best) == 1);
}

TEST_CASE("S/N labelling and k-means keep two bridged bursts apart") {
    std::vector<Hit> hits;
    for (int i = -6; i <= 6; ++i) {
        for (int copy = 0; copy < (std::abs(i) == 6 ? 5 : 1); ++copy) {
            hits.push_back({i * 2.2e-3, 100, 1.5e-3F, static_cast<float>(8 + std::abs(i + 0.1) - 0.1 * copy), 0,
                            inputs::full_delay});
        }
    }
    CHECK(at_once(GroupMethod::min_label, hits).size() == 1);
    CHECK(at_once(GroupMethod::snr, hits).size() == 2);
    CHECK(at_once(GroupMethod::kmeans, hits).size() == 2);
}

TEST_CASE("An endless chain is cut, whether it rises or falls") {
    const auto method = each_method();
    for (const float slope : {1.0F, -1.0F}) {
        std::vector<Hit> hits(600);
        for (int i = 0; i < 600; ++i)
            hits[i] = {0.1 * i, 50, 0.1F, 1000 + slope * static_cast<float>(i), 0, inputs::full_delay};
        const auto groups = in_pieces(method, hits, 0.5, 2);
        CHECK(groups.size() > 3);
        CHECK(groups == at_once(method, hits));
    }
}

TEST_CASE("A grouper refuses bad settings and hits, and keeps what it had") {
    CHECK_THROWS_AS(hd::parse_group_method("best"), hd::ConfigError);
    CHECK_THROWS_AS(Grouper(GroupMethod::snr, {}, {}, {}), hd::ConfigError);
    Grouper grouper(GroupMethod::snr, {}, {}, limits);
    CHECK(grouper.close(5).empty());
    const Hit good{10, 100, 1e-3F, 9, 0, inputs::full_delay};
    grouper.add({&good, 1});
    for (const Hit& bad : {Hit{NAN, 0, 0.1F, 9}, Hit{10, 4000, 0.1F, 9}, Hit{10, 0, 1, 9}, Hit{4, 0, 0.1F, 9}}) {
        CHECK_THROWS_AS(grouper.add(std::vector{good, bad}), hd::InputError);
    }
    CHECK_THROWS_AS(grouper.close(NAN), hd::ConfigError);
    CHECK(grouper.close(forever) == std::vector<Group>{{good, 1}});
}
