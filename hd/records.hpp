#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "hd/group.hpp"
#include "hd/mask.hpp"

// What a search emits. Every time is in seconds, and every sample is counted, from the start of the observation.
// The DMs of hits and events are those that are left in the data (Header::dm_left); those of candidates are whole.
namespace hd {

/// What is known of a search before its first results.
struct Extent {
    std::int64_t first_sample = 0;
    std::int64_t samples = 0;  ///< for a stream, only a bound
    double trigger = 0;        ///< the least S/N of a hit
    std::vector<MaskedRegion> user_mask{};
    std::vector<float> bandpass{};  ///< as in Summary
    std::string device{};           ///< as in Summary. It is not stored
};

/// An event's template in one coarse channel, and what it found there.
struct Footprint {
    float snr = 0;      ///< of this channel alone
    float weight = 0;   ///< its share in the event's S/N, which is the sum of weight * snr; the squares add up to 1
    float late_s = 0;   ///< by which the template's centroid follows the sweep
    float sigma_s = 0;  ///< the template's standard deviation in time
};

/// A fit that reached its threshold, with all that sifting needs to make a candidate of it.
struct Event {
    Candidate candidate;
    std::vector<Footprint> footprint;  ///< [coarse channel]
    float threshold = 0;               ///< the S/N that it must keep, which is higher in a sub-band
    float dispersion_snr = 0;          ///< by how many sigma its DM fits better than none
    bool extra = false;      ///< a further fit for the same hit, which is not listed if it proves to be a shadow
    bool cut_short = false;  ///< it is so much wider than its hit that the data of its measurement end within it
};

/// What came of measuring a group.
struct Measurement {
    Hit hit;                    ///< the group's best
    double threshold = 0;       ///< the setting at the time
    std::vector<Event> events;  ///< none if it fell short
};

/// What the cleaning learnt and did at one time resolution, on average over some time.
struct NoiseRecord {
    double start_s = 0, end_s = 0;
    double sample_s = 0;
    float spectra = 0;        ///< the number of loud spectra that were taken out
    float removed = 0;        ///< their power, over that of the noise in one of the coarse channels
    float variance = 0;       ///< of what was left, over that of white noise
    float clipped_share = 0;  ///< of the values that were sampled
};

/// All that one step of a search brought.
struct Records {
    std::int64_t end_sample = 0;  ///< the data have been read up to here

    std::vector<MaskedRegion> masks{};       ///< that have ended
    std::vector<MaskedRegion> open_masks{};  ///< that go on, cut off at end_sample
    std::vector<NoiseRecord> noise{};

    std::vector<Hit> hits{};
    double hits_until = -HUGE_VAL;  ///< no later hit leaves its band before this
    std::vector<Group> groups{};
    std::vector<Measurement> measurements{};

    /// Only a stream has these: pulses as they are first measured, each with a number in Candidate::trigger. That
    /// number comes once more, in an accepted candidate or among those that are withdrawn.
    std::vector<Candidate> provisional{};
    std::vector<Candidate> withdrawn{};
    std::vector<Candidate> revised{};  ///< better fits of provisional pulses, with their numbers
    /// Bright pulses whose long sweeps are still going, as far as they have come. Each has the number that it will have
    /// among the provisional ones, unless it is withdrawn first.
    std::vector<Candidate> early{};

    std::vector<Candidate> candidates{};  ///< final, accepted or rejected, in time order
    double final_until = -HUGE_VAL;       ///< every candidate before this has been given; infinite at the end
};

}  // namespace hd
