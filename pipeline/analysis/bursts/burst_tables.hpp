#pragma once

#include <map>
#include <span>

#include "hd/fit.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd::bursts {

inline constexpr std::string_view bursts_name = "bursts.csv";
inline constexpr std::string_view components_name = "components.csv";
inline constexpr std::string_view arrivals_name = "arrivals.tim";

/// Writes the tables of a fit into a folder's drafts.
class BurstTables {
public:
    explicit BurstTables(const ResultFolder& folder) : folder_(folder) {}

    /// Adds one observation's bursts. `identities` are those of its candidates.
    void add(std::span<const FittedBurst> bursts, const Header& header, const Astrometry& astrometry,
             std::span<const Identity> identities);
    void close() const;

private:
    const ResultFolder& folder_;
    std::string bursts_, components_, arrivals_;
    std::size_t count_ = 0, undated_ = 0;  ///< bursts with a fit; those of them that have no line of arrival
};

}  // namespace hd::bursts
