// What every page does. Markup opts in through data attributes; nothing is inline.

import "./dialogs.js";
import "./feedback.js";
import "./keyboard.js";
import "./tooltips.js";
