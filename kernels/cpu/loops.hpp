#pragma once

// The CPU's vector loops. Each does one thread's share of the Backend call of like name, with the best instruction
// set that the machine has.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/cut.hpp"
#include "kernels/probing.hpp"
#include "kernels/slow_levels.hpp"

namespace hd::kernels::cpu {

/// Channels [first, end) of one chunk. `first` is a multiple of 64.
struct ChunkPart {
    int chunk, first, end;
};

void measure_part(const Spectra& in, const ChunkTables& out, const ChunkPart& part);
void track_part(const Tracker& state, const ChunkTables& chunks, const ChunkPart& part, int slot);
/// The most samples that normalise_run takes, and so writes to a row at a time.
inline constexpr int normalised_run = 256;
void normalise_run(const Spectra& in, const ChunkTables& chunks, const int* row_of, const DelayLines& out, int first,
                   int samples);
/// The most channels that normalise_column takes.
inline constexpr int column_channels = 64;
/// As normalise_run, but for narrow spectra, and any whole strips of a chunk. Channel c goes to out + c * stride.
void normalise_column(const Spectra& in, const ChunkTables& chunks, const int* row_of, int first, int samples,
                      std::int16_t* out, std::ptrdiff_t stride);

void halve_row(const Rows& in, const Rows& out, int row, int samples);
void probe_channel(const Probing& job, int channel, Probing::Value* out);
/// Samples that are cleaned together, few enough that their tables stay in the cache.
inline constexpr int cleaned_run = 1056;
/// Of at most that many. The job's scratch is ignored.
void clean_stretch(const Cleaning& job);
/// Writes samples [first, first + count) of a row as the trigger gets them; `first` and `count` are whole tiles.
void clean_row(const DelayLines& channels, const Rows& trigger, int row, int first, int count, std::int16_t* out);
/// Gives samples [first, end) of a row, counted as in a Cut. They need last only until the next call.
using RowMaker = std::function<const std::int16_t*(int row, int first, int end)>;
/// Writes from all[cut.out] on. If there is a `maker`, it stands in for cut.in.
void cut_picture(const Cut& cut, const double* delay, const RowMaker& maker, CutSums* all);

void dedisperse_part(const Dedispersion& job, int part);
void find_peaks_in(const Filter& filter, int first_trial, int end_trial, std::vector<Peak>& found);

/// Starts a line on its way to the second-level cache. Stretches of rows are too short for the processor to see them
/// coming, so loops do this for the row that is next. The address need not be valid.
inline void draw_in(const std::int16_t* at) { __builtin_prefetch(at, 0, 2); }

/// The `count` samples of a row from `first`, in place, or copied to `spare` if the ring wraps among them.
inline const std::int16_t* unwrapped(const Rows& rows, int row, int first, int count, std::int16_t* spare) {
    const std::int16_t* data = rows.row(row);
    const int at = rows.place(first);
    const int before = rows.capacity - at;
    if (count <= before) [[likely]] {
        return data + at;
    }
    std::copy_n(data + at, before, spare);
    std::copy_n(data, count - before, spare + before);
    return spare;
}

}  // namespace hd::kernels::cpu
