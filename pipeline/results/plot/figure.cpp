#include "pipeline/results/plot/figure.hpp"

#include "hd/error.hpp"

#ifdef HODR_CAIRO

#include <cairo-ft.h>
#include <cairo-pdf.h>
#include <cairo-svg.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <boost/nowide/utf/convert.hpp>
#include <cmath>
#include <numbers>

#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/plot/font.hpp"

namespace hd::plot {
namespace {

using Surface = std::unique_ptr<cairo_surface_t, decltype(&cairo_surface_destroy)>;
using Context = std::unique_ptr<cairo_t, decltype(&cairo_destroy)>;

constexpr double points_per_inch = 72;
/// Of the font's size.
constexpr double digit_height = 0.73;
/// Many viewers blur an image in a PDF or SVG whatever it asks, so its cells are repeated to at least this many pixels.
constexpr int least_pixels = 256;

/// cairo's caches refer to the face until the process ends, so it is never freed.
cairo_font_face_t* font() {
    static FT_Library library = nullptr;
    static cairo_font_face_t* const loaded = [] {
        FT_Face face = nullptr;
        const std::string_view file = font_file();
        if (FT_Init_FreeType(&library) != 0 ||
            FT_New_Memory_Face(library, reinterpret_cast<const FT_Byte*>(file.data()), std::ssize(file), 0, &face) != 0)
            throw OutputError("The font in this hodr cannot be read. Build it again with another HODR_FONT.");
        return cairo_ft_font_face_create_for_ft_face(face, FT_LOAD_NO_HINTING);
    }();
    return loaded;
}

cairo_status_t append(void* bytes, const unsigned char* data, unsigned length) {
    static_cast<std::string*>(bytes)->append(reinterpret_cast<const char*>(data), length);
    return CAIRO_STATUS_SUCCESS;
}

void set_colour(cairo_t* context, Colour colour, double opacity = 1) {
    const auto part = [&](unsigned shift) { return ((colour >> shift) & 0xffU) / 255.0; };
    cairo_set_source_rgba(context, part(16), part(8), part(0), opacity);
}

std::string utf8(std::u32string_view letters) {
    return boost::nowide::utf::convert_string<char>(letters.data(), letters.data() + letters.size());
}

double width_of(cairo_t* context, std::u32string_view letters) {
    cairo_text_extents_t extents{};
    cairo_text_extents(context, utf8(letters).c_str(), &extents);
    return extents.x_advance;
}

/// cairo's own writer tries every filter on every line, which takes several times as long as the drawing.
bool encode_png(cairo_surface_t* surface, std::string& bytes) {
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = cairo_image_surface_get_width(surface);
    image.height = cairo_image_surface_get_height(surface);
    image.format = PNG_FORMAT_BGRA;
    image.flags = PNG_IMAGE_FLAG_FAST;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    const auto room = std::make_unique_for_overwrite<char[]>(size);
    if (png_image_write_to_memory(&image, room.get(), &size, 0, cairo_image_surface_get_data(surface),
                                  cairo_image_surface_get_stride(surface), nullptr) == 0) {
        return false;
    }
    bytes.assign(room.get(), size);
    return true;
}

}  // namespace

bool can_draw() { return true; }

struct Figure::State {
    std::filesystem::path path;
    std::string bytes;  ///< of the file
    bool raster = false;
    Surface surface{nullptr, cairo_surface_destroy};
    Context context{nullptr, cairo_destroy};
};

Figure::Figure(std::filesystem::path path, double width, double height, double dpi)
    : state_(std::make_unique<State>()) {
    State& state = *state_;
    state.path = std::move(path);
    const std::string extension = input::lower_case(state.path.extension().string());
    state.raster = extension == ".png";
    if (state.raster) {
        const double scale = dpi / points_per_inch;
        state.surface.reset(cairo_image_surface_create(CAIRO_FORMAT_ARGB32,
                                                       static_cast<int>(std::lround(width * scale)),
                                                       static_cast<int>(std::lround(height * scale))));
        cairo_surface_set_device_scale(state.surface.get(), scale, scale);
    } else if (extension == ".pdf") {
        state.surface.reset(cairo_pdf_surface_create_for_stream(append, &state.bytes, width, height));
    } else if (extension == ".svg") {
        state.surface.reset(cairo_svg_surface_create_for_stream(append, &state.bytes, width, height));
        cairo_svg_surface_set_document_unit(state.surface.get(), CAIRO_SVG_UNIT_PT);
    } else {
        throw ConfigError(state.path.string() + " is no picture that hodr can draw. End it in .png, .pdf or .svg.");
    }
    state.context.reset(cairo_create(state.surface.get()));
    cairo_t* context = state.context.get();
    set_colour(context, 0xffffff);
    cairo_paint(context);
    cairo_set_line_join(context, CAIRO_LINE_JOIN_ROUND);
    cairo_set_font_face(context, font());
    cairo_font_options_t* options = cairo_font_options_create();
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_set_font_options(context, options);
    cairo_font_options_destroy(options);
}

Figure::~Figure() = default;

void Figure::clip(const std::optional<Box>& box) {
    cairo_t* context = state_->context.get();
    cairo_reset_clip(context);
    if (!box) return;
    cairo_rectangle(context, box->left, box->top, box->width, box->height);
    cairo_clip(context);
}

void Figure::line(std::span<const Point> points, const Pen& pen) {
    cairo_t* context = state_->context.get();
    for (const Point& point : points) {
        if (std::isfinite(point.x + point.y)) {
            cairo_line_to(context, point.x, point.y);
        } else {
            cairo_new_sub_path(context);
        }
    }
    const std::array<double, 2> dashes = {4 * pen.width, 2.5 * pen.width};
    cairo_set_dash(context, dashes.data(), pen.dashed ? 2 : 0, 0);
    cairo_set_line_width(context, pen.width);
    set_colour(context, pen.colour);
    cairo_stroke(context);
}

void Figure::fill(const Box& box, Colour colour, double opacity) {
    cairo_t* context = state_->context.get();
    cairo_rectangle(context, box.left, box.top, box.width, box.height);
    set_colour(context, colour, opacity);
    cairo_fill(context);
}

void Figure::mark(Point at, Mark mark, double radius, Colour colour, double opacity) {
    if (!std::isfinite(at.x + at.y + radius)) return;
    cairo_t* context = state_->context.get();
    set_colour(context, colour, opacity);
    if (mark == Mark::disc) {
        cairo_arc(context, at.x, at.y, radius, 0, 2 * std::numbers::pi);
        return cairo_fill(context);
    }
    for (const double slope : {-1.0, 1.0}) {
        cairo_move_to(context, at.x - radius, at.y - slope * radius);
        cairo_line_to(context, at.x + radius, at.y + slope * radius);
    }
    cairo_set_dash(context, nullptr, 0, 0);
    cairo_set_line_width(context, 0.7);
    cairo_stroke(context);
}

void Figure::text(Point at, std::string_view text, const Lettering& lettering) {
    cairo_t* context = state_->context.get();
    std::u32string letters = boost::nowide::utf::convert_string<char32_t>(text.data(), text.data() + text.size());
    std::ranges::replace_if(letters, [](char32_t letter) { return letter < U' '; }, U' ');
    cairo_save(context);
    cairo_set_font_size(context, lettering.size);
    while (letters.size() > 1 && width_of(context, letters) > lettering.most_width)
        letters.replace(0, 2 + letters.size() / 32, U"…");
    cairo_translate(context, at.x, at.y);
    if (!lettering.upright) cairo_rotate(context, -std::numbers::pi / 2);
    cairo_move_to(context, -lettering.across * width_of(context, letters),
                  lettering.up * digit_height * lettering.size);
    set_colour(context, lettering.colour);
    cairo_show_text(context, utf8(letters).c_str());
    cairo_new_path(context);
    cairo_restore(context);
}

void Figure::cells(const Box& box, std::span<const Colour> cells, int columns) {
    if (cells.empty() || !std::isnormal(box.width * box.height)) return;
    const int rows = static_cast<int>(cells.size()) / columns;
    const auto repeats = [&](int count) {
        return state_->raster || count == 1 ? 1 : (least_pixels + count - 1) / count;
    };
    const int across = repeats(columns);
    const int down = repeats(rows);
    const Surface image(cairo_image_surface_create(CAIRO_FORMAT_RGB24, columns * across, rows * down),
                        cairo_surface_destroy);
    auto* pixel = reinterpret_cast<Colour*>(cairo_image_surface_get_data(image.get()));  // its lines have no padding
    if (pixel == nullptr) cannot_write(state_->path, ENOMEM);
    for (int line = 0; line < rows * down; ++line) {
        for (const Colour cell : cells.subspan(static_cast<std::size_t>(line / down) * columns, columns))
            pixel = std::fill_n(pixel, across, cell);
    }
    cairo_surface_mark_dirty(image.get());

    cairo_t* context = state_->context.get();
    cairo_save(context);
    cairo_translate(context, box.left, box.top);
    cairo_scale(context, box.width / (columns * across), box.height / (rows * down));
    cairo_set_source_surface(context, image.get(), 0, 0);
    cairo_pattern_set_filter(cairo_get_source(context), CAIRO_FILTER_NEAREST);
    cairo_paint(context);
    cairo_restore(context);
}

void Figure::save() {
    State& state = *state_;
    cairo_surface_t* surface = state.surface.get();
    state.raster ? cairo_surface_flush(surface) : cairo_surface_finish(surface);
    for (const cairo_status_t status : {cairo_status(state.context.get()), cairo_surface_status(surface)}) {
        if (status != CAIRO_STATUS_SUCCESS)
            throw OutputError("Cannot draw " + state.path.string() + ": " + cairo_status_to_string(status) + ".");
    }
    if (state.raster && !encode_png(surface, state.bytes)) cannot_write(state.path, ENOMEM);
    write_file(state.path, state.bytes);
}

}  // namespace hd::plot

#else

// No Figure can be made, so nothing calls its methods.
namespace hd::plot {

bool can_draw() { return false; }

struct Figure::State {};

Figure::Figure(std::filesystem::path, double, double, double) {
    throw ConfigError("This hodr was built without cairo, and draws no plots. `hodr report` shows the same pictures.");
}

Figure::~Figure() = default;
void Figure::clip(const std::optional<Box>&) {}
void Figure::line(std::span<const Point>, const Pen&) {}
void Figure::fill(const Box&, Colour, double) {}
void Figure::mark(Point, Mark, double, Colour, double) {}
void Figure::text(Point, std::string_view, const Lettering&) {}
void Figure::cells(const Box&, std::span<const Colour>, int) {}
void Figure::save() {}

}  // namespace hd::plot

#endif
