#pragma once

#include <span>

#include "hd/search.hpp"

namespace hd {

/// How much of some data was searched.
struct Exposure {
    std::int64_t read = 0;     ///< spectra
    std::int64_t spectra = 0;  ///< those in which any channel counted
    std::int64_t values = 0;

    /// Adds spectra [first, end), less the `masks`, which may overlap and reach outside.
    void add(std::span<const MaskedRegion> masks, std::int64_t first, std::int64_t end, int channels);

    /// Sets the time and the bandwidth searched.
    void describe(const Header& header, Summary& summary) const;
};

/// Sums up a search from its records.
class Totals {
public:
    /// `header` must outlive it.
    Totals(const Header& header, const Extent& extent);

    void add(const Records& records);

    /// Without its timings.
    [[nodiscard]] const Summary& summary() const { return summary_; }

private:
    const Header& header_;
    std::int64_t first_;
    Exposure exposure_;
    Summary summary_;
};

}  // namespace hd
