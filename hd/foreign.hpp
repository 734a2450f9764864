#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace hd {

/// A candidate from another tool's table, at that tool's own time and DM.
struct ForeignRow {
    double snr = 0;
    double time_s = 0;  ///< from the start of the observation
    double dm = 0;
    double width_s = 0;
    double mjd = 0;            ///< 0 if not given
    std::int64_t sample = -1;  ///< as the table counts them; -1 if not given
    float freq_low_mhz = 0;    ///< with freq_high_mhz, 0 if not given
    float freq_high_mhz = 0;
    int members = 1;
    int beam = 0;
    int file = -1;  ///< an index into ForeignTable::files; -1 if not given
};

struct ForeignTable {
    std::string format;              ///< "heimdall", "presto", "transientx" or "csv"; empty for an empty file
    double tsamp = 0;                ///< s; the least that widths were counted in, or 0 if they were in seconds
    std::vector<std::string> files;  ///< the data files that rows name
    std::vector<ForeignRow> rows;    ///< in the table's order
};

/// Reads a Heimdall .cand, PRESTO .singlepulse or TransientX .cands file, or a table with named columns, such as
/// candidates.csv (docs/inputs.md). The layout is found from the content. Widths in samples are converted with the
/// sample time that the table's samples and times imply, or else that of the data file it names; `tsamp` (s), if not 0,
/// replaces both. Throws InputError, which gives the line of a bad row.
ForeignTable read_foreign(const std::filesystem::path& path, double tsamp = 0);

}  // namespace hd
