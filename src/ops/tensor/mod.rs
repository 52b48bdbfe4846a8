//! The core operators that compute on, move, reduce and order elements.
