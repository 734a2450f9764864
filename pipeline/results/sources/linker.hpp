#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "hd/candidate.hpp"
#include "pipeline/results/sources/repeaters.hpp"
#include "pipeline/results/store/identity.hpp"

namespace hd {

class Store;

/// Collects the candidates of one or many observations, and says which sources they come from (docs/sources.md).
class SourceLinker {
public:
    /// Begins the next observation. Of several radii, the least counts.
    void begin(const Header& header, double radius_deg);
    /// Takes its next candidate, accepted or rejected, with any name that a catalogue gives it.
    void add(const Candidate& candidate, const std::string& known);
    /// Takes a whole observation, whose `candidates` the caller has read from its store.
    void add(const Store& store, std::span<const Candidate> candidates);

    /// For each observation, its candidates that are named or repeat, in their order.
    [[nodiscard]] std::vector<std::vector<Identity>> identify() const;

private:
    struct Entry {
        std::size_t observation;
        std::int64_t id;
        const std::string* known;  ///< a key of names_, or null
        bool accepted;
    };

    double radius_deg_ = 180;
    double start_s_ = 0;         ///< of the observation at hand, from MJD 0
    double span_mhz_ = 0;        ///< likewise
    std::vector<Place> places_;  ///< [observation]
    std::vector<Entry> entries_;
    std::vector<Detection> detections_;  ///< the accepted entries
    std::map<std::string, std::size_t> targets_, names_;
};

/// The entry for candidate `id` among `identities`, which are in order; a blank one if there is none.
Identity identity_of(std::span<const Identity> identities, std::int64_t id);

}  // namespace hd
