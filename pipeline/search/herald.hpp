#pragma once

#include <map>
#include <mutex>

#include "hd/search.hpp"

namespace hd {

/// Stands between a stream's passes and its sink. It lets one thread through at a time, passes on only the first alert
/// of each pulse, and gives one for an accepted candidate that has had none.
class Herald final : public Sink {
public:
    /// `top_mhz` is the frequency to which the candidates' times refer.
    Herald(Sink& sink, double top_mhz) : sink_(sink), top_mhz_(top_mhz) {}

    void alert(const Candidate& candidate) override;
    void candidate(const Candidate& candidate) override;
    void masked(std::span<const MaskedRegion> regions) override;
    void progress(std::int64_t done, std::int64_t total) override;

private:
    struct Told {
        Hit hit;  ///< without S/N, which coincide() would weigh
        float snr;
    };

    Sink& sink_;
    double top_mhz_;
    std::mutex mutex_;                  ///< guards the sink, and what follows
    std::multimap<double, Told> told_;  ///< by time
};

}  // namespace hd
