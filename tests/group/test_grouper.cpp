#include <algorithm>
#include <map>

#include "hd/error.hpp"
#include "hd/group.hpp"
#include "hd/label.hpp"
#include "kernels/group/coincide.hpp"
#include "tests/group/devices.hpp"
#include "tests/group/inputs.hpp"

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

GroupMethod each_method() { return hd::parse_group_method(GENERATE("snr", "min-label")); }

}  // namespace

TEST_CASE("Groups do not depend on how hits are split, their order or the device") {
    const auto device = each_device();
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
