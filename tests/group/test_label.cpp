#include <algorithm>
#include <numeric>

#include "hd/error.hpp"
#include "hd/label.hpp"
#include "kernels/group/coincide.hpp"
#include "tests/group/inputs.hpp"
#include "tests/group/resident.hpp"
#include "tests/support/devices.hpp"

using hd::Hit;
using hd::Labelling;
using Labels = std::vector<std::int32_t>;

namespace {

Labels all_pairs(const std::vector<Hit>& hits, const hd::Tolerances& tolerances, Labelling labelling) {
    const int count = static_cast<int>(hits.size());
    Labels links(count);
    std::iota(links.begin(), links.end(), 0);
    const auto root = [&](int i) {
        while (links[i] != i) i = links[i];
        return i;
    };
    for (int i = 0; i < count; ++i) {
        for (int j = 0; j < count; ++j) {
            if (!hd::coincide(hits[i], hits[j], tolerances)) continue;
            if (labelling == Labelling::min_label) {
                const auto [low, high] = std::minmax({root(i), root(j)});
                links[high] = low;
            } else if (std::pair(-hits[j].snr, j) < std::pair(-hits[links[i]].snr, links[i])) {
                links[i] = j;
            }
        }
    }
    for (int i = 0; i < count; ++i) links[i] = root(i);
    return links;
}

Hit at(double time, float snr) { return {time, 100, 1e-3F, snr, 0, inputs::full_delay}; }

}  // namespace

TEST_CASE("Hits coincide within each tolerance, measured in the band that they share") {
    const Hit hit{10, 100, 1, 8, 0, 2};
    const auto with = [&](const Hit& other) {
        CHECK(hd::coincide(hit, other, {}) == hd::coincide(other, hit, {}));
        return hd::coincide(hit, other, {});
    };
    CHECK(with({11.5, 100, 1, 8, 0, 2}));
    CHECK_FALSE(with({11.6, 100, 1, 8, 0, 2}));
    CHECK(with({13, 100, 2, 8, 0, 2}));
    CHECK_FALSE(with({10, 100, 2.2F, 8, 0, 2}));
    CHECK(with({8, 102, 1, 8, 0, 2}));
    CHECK_FALSE(with({7, 103, 1, 8, 0, 2}));
    CHECK(with({4, 104, 1, 8, 1, 5}));
    CHECK_FALSE(with({10, 100, 1, 8, 2, 3}));
    CHECK(hd::coincide({0, 0, 1, 8, 0, 0}, {1, 500, 1, 8, 0, 0}, {}));
}

TEST_ON_EACH_DEVICE("Labels equal those from all pairs") {
    const std::vector<inputs::Sky> skies{{.pulses = 1, .members = 1},
                                         {.pulses = 1, .members = 2},
                                         {.pulses = 120},
                                         {.pulses = 120, .bands = 1},
                                         {.pulses = 120, .seconds = 1, .dm_max = 300, .bands = 0},
                                         {.pulses = 120, .start = 3e7, .octaves = 2},
                                         {.pulses = 120, .start = -1e7, .seconds = 3e7},
                                         {.pulses = 1500, .members = 1, .seconds = 0.1, .dm_max = 100, .octaves = 6},
                                         {.pulses = 1, .members = 1500, .scatter = 20},
                                         {.pulses = 2, .members = 600, .scatter = 0}};
    unsigned seed = 0;
    for (const auto& sky : skies) {
        for (const hd::Tolerances tolerances : {hd::Tolerances{}, {0.5F, 9, 1.3F}, {4, 1, 40}}) {
            auto hits = inputs::hits(sky, ++seed);
            for (std::size_t i = 0; seed % 4 == 0 && i < hits.size(); i += 3) hits[i].delay_bottom = hits[i].delay_top;
            std::ranges::shuffle(hits, std::mt19937(seed));
            const Resident resident(hits, device);
            for (const auto labelling : {Labelling::snr, Labelling::min_label}) {
                CAPTURE(seed, labelling);
                REQUIRE((hd::label(resident.values, tolerances, labelling, device) ==
                         all_pairs(hits, tolerances, labelling)));
            }
        }
    }
}

TEST_CASE("A faint bridge joins two bursts only under the minimum label") {
    const std::vector hits{at(0, 20), at(1e-3, 9), at(2e-3, 7), at(3e-3, 10), at(4e-3, 30)};
    CHECK(hd::label(hits, {}, Labelling::snr, {}) == Labels{0, 0, 4, 4, 4});
    CHECK(hd::label(hits, {}, Labelling::min_label, {}) == Labels(5, 0));
}

TEST_ON_EACH_DEVICE("A long chain and a heap of equal hits are each one group") {
    constexpr int count = 100'000;
    std::vector<Hit> chain(count);
    for (int i = 0; i < count; ++i) chain[i] = at(i * 1e-3, static_cast<float>(i));
    CHECK((hd::label(chain, {}, Labelling::snr, device) == Labels(count, count - 1)));
    std::ranges::shuffle(chain, std::mt19937(1));
    CHECK((hd::label(chain, {}, Labelling::min_label, device) == Labels(count, 0)));
    CHECK((hd::label(std::vector(count, at(1, 8)), {}, Labelling::snr, device) == Labels(count, 0)));
}

TEST_ON_EACH_DEVICE("Labelling refuses what it cannot group") {
    CHECK(hd::label({}, {}, Labelling::snr, device).empty());
    auto hits = inputs::hits({}, 1);
    CHECK_THROWS_AS(hd::label(hits, {.width = 0.5F}, Labelling::snr, device), hd::ConfigError);
    CHECK_THROWS_AS(hd::label(hits, {.time = NAN}, Labelling::snr, device), hd::ConfigError);
    for (const Hit& bad : {at(NAN, 8), at(0, INFINITY), Hit{}, Hit{0, 0, 1, 8, 2, 1}}) {
        hits[77] = bad;
        CHECK_THROWS_AS(hd::label(hits, {}, Labelling::snr, device), hd::InputError);
    }
    CHECK_THROWS_AS(hd::label(inputs::hits({}, 1), {}, Labelling::snr, hd::Device::cuda(999)), hd::DeviceError);
}
