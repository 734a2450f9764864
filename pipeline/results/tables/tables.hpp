#pragma once

#include <optional>
#include <span>
#include <string>

#include "hd/search.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/astrometry/astrometry.hpp"
#include "pipeline/results/sources/catalogue.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {

/// Quoted cells that no spreadsheet takes for a formula. Where it would, a path gets "./" in front, and text gets "'".
std::string path_cell(std::string_view path);
std::string text_cell(std::string_view text);

/// To so many significant digits; empty unless it is finite.
std::string number_cell(double value, int digits);

/// An MJD; empty if there is none.
std::string mjd_cell(const std::optional<Epoch>& epoch);

/// The first line of candidates.csv, without its line end.
std::string candidate_columns();

/// The last two cells of a row: the label, and FETCH's probability.
std::string label_cells(const Candidate& candidate);

/// One of its other lines, without its line end.
std::string candidate_row(const Candidate& candidate, const Header& header, const Astrometry& astrometry,
                          const Identity& identity = {});

/// Writes an observation's candidates.csv, rejected.csv and masks.csv into a folder's drafts.
class Tables final : public Sink {
public:
    /// `header` must outlive this.
    Tables(const ResultFolder& folder, const Header& header, const Settings& settings = {});

    void candidate(const Candidate& candidate) override;
    void masked(std::span<const MaskedRegion> regions) override;
    void close(const Background& background = {});

    /// Once it is closed: those of the candidates that are named or repeat.
    [[nodiscard]] std::span<const Identity> identities() const { return identities_; }

private:
    const Header& header_;
    Astrometry astrometry_;
    KnownSources known_;
    SourceLinker linker_;
    std::vector<Candidate> waiting_;  ///< the accepted, of which any may yet prove to repeat
    std::vector<Identity> identities_;
    TextFile accepted_, rejected_, masks_;
};

}  // namespace hd
