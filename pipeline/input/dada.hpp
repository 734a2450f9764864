#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "hd/input.hpp"
#include "pipeline/input/piece.hpp"
#include "pipeline/input/settle.hpp"

namespace hd::input {

/// What a PSRDADA header says.
struct DadaHeader {
    Header header;    ///< all but `samples`; `start` is that of the first whole spectrum after `lead`
    Packing packing;  ///< before settle_packing
    Doubts doubts;
    bool interleaved = false;  ///< a channel's products lie together (ORDER TFP), unlike in a Packing
    std::int64_t size = 0;     ///< HDR_SIZE: the data begin at this byte
    Epoch origin;              ///< when the observation began
    std::int64_t offset = 0;   ///< OBS_OFFSET: bytes of the observation that came before these data
    std::int64_t lead = 0;     ///< bytes of these data before a spectrum begins on a byte
};

/// Whether `bytes` begin with a PSRDADA header.
bool is_dada(std::string_view bytes);

/// Parses the text of a header of detected power. Throws InputError.
DadaHeader parse_dada(std::string_view name, std::string_view text);

Piece dada_piece(const File& file);

/// Opens the files of one observation, which are in time order.
std::unique_ptr<Source> open_dada(std::span<const std::filesystem::path> files, const InputOptions& options);

}  // namespace hd::input
