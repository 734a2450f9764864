#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "hd/input.hpp"
#include "pipeline/input/files/piece.hpp"
#include "pipeline/input/files/settle.hpp"

namespace hd::input {

inline constexpr std::int64_t usual_dada_bytes = 4096;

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

/// The size of the header whose first usual_dada_bytes are `start`. Throws InputError.
std::int64_t dada_header_size(std::string_view name, std::string_view start);

/// The header of a file that would hold what follows a ring's header `block`, less the first `skipped` bytes.
std::string dada_header_after(std::string_view block, std::int64_t skipped);

/// Parses the text of a header of detected power. Throws InputError.
DadaHeader parse_dada(std::string_view name, std::string_view text);

/// Reorders whole spectra from [time][channel][product] to [time][product][channel].
void separate_products(std::span<std::byte> spectra, int channels, const Packing& packing);

Piece dada_piece(const File& file);

/// The bytes at which further DADA files begin in this one, as far as their FILE_SIZE shows it.
std::vector<std::int64_t> later_dada_headers(const File& file);

/// Opens the files that count from one origin, which are in time order.
std::unique_ptr<Source> open_dada(std::span<const std::filesystem::path> files, const InputOptions& options);

}  // namespace hd::input
