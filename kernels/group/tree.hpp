#pragma once

// A tree of bounding boxes, and the searches that labelling and DBSCAN make in it.
//
// Items are sorted along a space-filling curve, and a node is a run of items whose codes share a prefix. The tree is
// built from the leaves up in one pass: of the two threads that reach a node, the second goes on. A Space gives
//
//     Item, Box          Box has operator| for the union
//     code(item)         its place on the curve. This affects only speed
//     box(item)
//     reaches(item, box) false only if nothing in the box touches the item
//     touches(a, b)      the relation, which is symmetric

#include <utility>

#include "kernels/group/parallel.hpp"

namespace hd::group {

/// Items are named by their place in the sorted order. Node i divides items i and i + 1.
template <class Space>
struct TreeView {
    using Item = typename Space::Item;

    struct alignas(16) Node {
        typename Space::Box box;
        Index first, last;
        Index left, right;  ///< a node, or ~item
    };

    /// Each level fixes one more bit of the code or, among equal codes, of the place.
    static constexpr int max_depth = 64 + 32;
    /// A node of no more items than this is searched item by item.
    static constexpr Index bucket = 8;

    Space space;
    Index count;
    Item* items;
    Index* source;  ///< [item] its index in the input
    Node* nodes;
    Index* parents;  ///< [node], then [count + item]; -1 above the root
    Index* root;

    /// Joins `item`'s branch to its siblings for as long as they are ready. `ends` starts as -1.
    HD_BOTH void climb(Index item, const Key* codes, Index* ends) const {
        const auto apart = [&](Index i) {
            return std::pair{codes[i] ^ codes[i + 1], static_cast<unsigned>(i) ^ static_cast<unsigned>(i + 1)};
        };
        auto box = space.box(items[item]);
        Index first = item;
        Index last = item;
        Index self = ~item;
        while (first > 0 || last < count - 1) {
            const bool is_left = first == 0 || (last < count - 1 && apart(last) < apart(first - 1));
            const Index parent = is_left ? last : first - 1;
            Node& node = nodes[parent];
            (is_left ? node.left : node.right) = self;
            parents[self < 0 ? count + ~self : self] = parent;
            const Index end = atomic(ends[parent]).exchange(is_left ? first : last, ::cuda::memory_order_acq_rel);
            if (end < 0) return;
            (is_left ? last : first) = end;
            const Index sibling = is_left ? node.right : node.left;
            box = box | (sibling < 0 ? space.box(items[~sibling]) : nodes[sibling].box);
            node.box = box;
            node.first = first;
            node.last = last;
            self = parent;
        }
        parents[self < 0 ? count : self] = -1;
        *root = self;
    }

    /// Calls visit(j) for the items j that may touch `item`, until it returns false. rank(node) orders the search,
    /// the lowest first; nodes whose rank is not below `bound` are skipped. `visit` may lower `bound`.
    template <class Rank, class Visit>
    HD_BOTH void search(const Item& item, const Key& bound, Rank rank, Visit visit) const {
        Index stack[max_depth];  // NOLINT(*-avoid-c-arrays): left unset
        int depth = 0;
        for (Index at = *root;; at = stack[--depth]) {
            while (at >= 0 && rank(at) < bound && space.reaches(item, nodes[at].box)) {
                const Node& node = nodes[at];
                if (node.last - node.first < bucket) {
                    for (Index j = node.first; j <= node.last; ++j) {
                        if (!visit(j)) return;
                    }
                    break;
                }
                const bool left_first = node.left < 0 || (node.right >= 0 && rank(node.left) <= rank(node.right));
                stack[depth++] = left_first ? node.right : node.left;
                at = left_first ? node.left : node.right;
            }
            if ((at < 0 && !visit(~at)) || depth == 0) return;
        }
    }
};

/// Gives every item a key, and finds the least key among an item's neighbours. Each node knows the least key below
/// it, so a crowd is passed over as soon as one good neighbour is known: a clump does not cost its square.
template <class Space>
struct Keys {
    TreeView<Space> tree;
    Key* of_item;
    Key* of_node;

    /// An item's key may only fall.
    HD_BOTH void set(Index item, Key key) const {
        of_item[item] = key;
        Index at = tree.parents[tree.count + item];
        while (at >= 0 && lower(of_node[at], key)) at = tree.parents[at];
    }

    /// Its own key counts too.
    [[nodiscard]] HD_BOTH Key least_near(Index i) const {
        const auto item = tree.items[i];
        Key least = of_item[i];
        tree.search(
            item, least, [&](Index node) { return of_node[node]; },
            [&](Index j) {
                if (of_item[j] < least && tree.space.touches(item, tree.items[j])) least = of_item[j];
                return true;
            });
        return least;
    }
};

/// Owns the memory of a TreeView and its Keys, which start as no_key.
template <class Run, class Space>
struct Tree {
    Array<Run, typename Space::Item> items;
    Array<Run, typename TreeView<Space>::Node> nodes;
    Array<Run, Index> indices;
    Array<Run, Key> key_store;
    Keys<Space> keys;
};

/// input(i) gives item i of `count`, which is at least 1.
template <class Run, class Space, class Input>
Tree<Run, Space> build_tree(Run& run, Space space, Index count, Input input) {
    const auto n = static_cast<std::size_t>(count);
    Tree<Run, Space> owner{run.template array<typename Space::Item>(n),
                           run.template array<typename TreeView<Space>::Node>(n),
                           run.template array<Index>(3 * n + 1),
                           run.template array<Key>(2 * n),
                           {}};
    Index* indices = owner.indices.get();
    const TreeView<Space> tree{space,       count,          owner.items.get(), indices, owner.nodes.get(),
                               indices + n, indices + 3 * n};
    const Keys<Space> keys = owner.keys = {tree, owner.key_store.get(), owner.key_store.get() + n};

    const auto code_store = run.template array<Key>(n);
    const auto end_store = run.template array<Index>(n);
    Key* codes = code_store.get();
    Index* ends = end_store.get();
    each(run, count, [=] HD_LAMBDA(Index i) {
        codes[i] = space.code(input(i));
        tree.source[i] = i;
        ends[i] = -1;
        keys.of_item[i] = keys.of_node[i] = no_key;
    });
    run.sort(codes, tree.source, count);
    each(run, count, [=] HD_LAMBDA(Index i) { tree.items[i] = input(tree.source[i]); });
    each(run, count, [=] HD_LAMBDA(Index i) { tree.climb(i, codes, ends); });
    return owner;
}

/// Joins the items that have a key into connected components. On entry an item's key is its index in the input; on
/// return it is the lowest such index in its component.
///
/// In each round every component links to the lowest one that it touches. One that neither links nor is linked to
/// must link in the next round, so their number halves at least every second round.
template <class Run, class Space>
void connect(Run& run, Keys<Space> keys) {
    const Index count = keys.tree.count;
    const auto link_store = run.template array<Index>(count + std::size_t{1});
    Index* links = link_store.get();
    Index* last_change = links + count;
    each(run, count + 1, [=] HD_LAMBDA(Index i) { links[i] = i < count ? i : -1; });
    for (Index round = 0;; ++round) {
        each(run, count, [=] HD_LAMBDA(Index i) {
            const Key own = keys.of_item[i];
            if (own == no_key) return;
            const Key least = keys.least_near(i);
            if (least < own && lower(links[own], static_cast<Index>(least)) && peek(*last_change) != round) {
                poke(*last_change, round);
            }
        });
        if (fetch(run, last_change, 1).front() != round) return;
        each(run, count, [=] HD_LAMBDA(Index i) {
            const Key own = keys.of_item[i];
            if (own != no_key) keys.set(i, trace(links, static_cast<Index>(own)));
        });
    }
}

}  // namespace hd::group
