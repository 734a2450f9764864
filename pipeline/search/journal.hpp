#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <tuple>
#include <vector>

#include "hd/group.hpp"
#include "hd/search.hpp"
#include "pipeline/search/sift/event.hpp"

namespace hd {

/// Orders hits by all their fields, so that a hit can name its group's measurement.
struct HitOrder {
    bool operator()(const Hit& a, const Hit& b) const {
        return std::tie(a.time, a.dm, a.width, a.snr, a.delay_top, a.delay_bottom) <
               std::tie(b.time, b.dm, b.width, b.snr, b.delay_top, b.delay_bottom);
    }
};

/// What came of measuring a group.
struct Measurement {
    Hit hit;                    ///< the group's best
    double threshold = 0;       ///< the setting at the time
    std::vector<Event> events;  ///< none if it fell short
};

/// Takes measurements as they are made, and the number of spectra read so far.
using Measured = std::function<void(std::vector<Measurement>, std::int64_t)>;

/// What of an observation a search covers. The times of hits and events count from its first sample.
struct Extent {
    std::int64_t first_sample = 0;
    std::int64_t samples = 0;
    double trigger = 0;  ///< the least S/N of a hit
    std::vector<MaskedRegion> user_mask{};
};

/// All that one step of a search brought.
struct Entry {
    double complete_until = 0;  ///< s; no later hit leaves its band before this
    std::vector<Hit> hits{};
    std::vector<double> impulses{};  ///< s; when undispersed impulses were masked
    std::vector<MaskedRegion> masks{};
    std::vector<Group> groups{};
    std::vector<Measurement> measurements{};
    std::vector<Candidate> candidates{};
    double final_until = -HUGE_VAL;          ///< s; every candidate before this has been given
    std::vector<MaskedRegion> open_masks{};  ///< of a stream: those that have not ended, as far as they have come
};

/// Is told all that a replay needs, from one thread at a time. An exception ends the search.
class Journal {
public:
    Journal() = default;
    Journal(const Journal&) = delete;
    Journal& operator=(const Journal&) = delete;
    virtual ~Journal() = default;

    virtual void begin(const Extent& extent) = 0;
    virtual void add(Entry entry, const Summary& so_far) = 0;
};

}  // namespace hd
