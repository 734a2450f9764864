#pragma once

#include <optional>
#include <span>
#include <string>

#include "hd/search.hpp"
#include "pipeline/output/folder.hpp"
#include "pipeline/output/text_file.hpp"

namespace hd {

/// The MJD `seconds` after `epoch`, to 13 decimals (9 ns), which is more than a double holds.
std::string format_mjd(const Epoch& epoch, double seconds = 0);

/// The `sample` column. Nothing for a row of a table that gives none.
std::optional<std::int64_t> sample_of(const Candidate& candidate, const Header& header);

/// The first line of candidates.csv, without its line end.
std::string candidate_columns();

/// Streams an observation's candidates.csv, rejected.csv and masks.csv into a folder's drafts.
class Tables final : public Sink {
public:
    /// `header` must outlive this.
    Tables(const ResultFolder& folder, const Header& header);

    void candidate(const Candidate& candidate) override;
    void masked(std::span<const MaskedRegion> regions) override;
    void close();

private:
    const Header& header_;
    std::string file_cell_;
    TextFile accepted_, rejected_, masks_;
};

}  // namespace hd
