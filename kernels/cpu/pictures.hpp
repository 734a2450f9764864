// Vector loops over the pictures that the host fits. They run along time, and add in the same order on every
// instruction set.
#pragma once

#include <span>

#include "kernels/cut.hpp"

namespace hd::kernels::cpu {

/// A picture's bins are a multiple of this.
inline constexpr int picture_vector = 16;

/// Some rows of a picture. Both tables are [row][bin].
template <class T>
struct CellsOf {
    T* values;
    T* weights;
    int rows, bins;
};
using Cells = CellsOf<const float>;

/// Makes two pictures of a cut. Values are multiplied by `to_sigma`. Each row of `plain` gets the weight that `clean`
/// has where it was not loud.
void split_cut(const CutSums* sums, float to_sigma, const CellsOf<float>& clean, const CellsOf<float>& plain);

/// The sum over bins [first, end) of the rows of one table.
float sum_cells(const float* table, int rows, int bins, int first, int end);
/// Sets `values` and `weights`, which are [bin], to the sums over the rows.
void add_rows(const Cells& cells, float* values, float* weights);

/// Sets `values` and `weights` to the sums over the rows, and over each whole block of `length` bins, at least a tile.
void sum_blocks(const Cells& cells, int length, float* values, float* weights);
/// Takes `level` times its weight off each value.
void subtract_level(const CellsOf<float>& cells, float level);

/// The sum and the number of the squared S/Ns below `limit`, of the cells that have data outside bins [first, end).
struct QuietCells {
    float power, count;
};
QuietCells sum_quiet(const Cells& cells, int first, int end, float limit);

/// Slices [first, end) of the most_slices into which a picture's rows are divided.
struct Slices {
    int first, end;
};

inline constexpr int widest_box = 2 * tile_samples;

/// Boxcars to try along one sweep. That of centre c and width w begins at bin c - w / 2 + shifts[row].
struct Boxes {
    std::span<const Slices> bands;  ///< the whole band first
    std::span<const int> widths;    ///< rising, up to widest_box
    int first_centre, end_centre;
    const int* shifts;
    float price;  ///< what is taken off the merit of a band that is not the whole
};

struct Box {
    float merit = 0;  ///< the squared S/N, less any price
    Slices band{0, most_slices};
    int width = 0, centre = 0;
};

/// Sets `best` to the best of the boxes and returns true, if that is better.
bool find_better_box(const Cells& cells, const Boxes& boxes, Box& best);

}  // namespace hd::kernels::cpu
