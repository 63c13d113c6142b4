--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: tensorkeep; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA tensorkeep;


--
-- Name: word; Type: DOMAIN; Schema: tensorkeep; Owner: -
--

CREATE DOMAIN tensorkeep.word AS text COLLATE pg_catalog."C";


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: accounts; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.accounts (
    namespace tensorkeep.word NOT NULL,
    chunk_size bigint NOT NULL,
    record_size bigint NOT NULL,
    excused_size bigint NOT NULL
);


--
-- Name: annotations; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.annotations (
    model tensorkeep.word NOT NULL,
    number bigint NOT NULL,
    bytes bytea NOT NULL
);


--
-- Name: backups; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.backups (
    token tensorkeep.word NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: blob_buckets; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.blob_buckets (
    version bigint NOT NULL,
    bucket bigint NOT NULL,
    bytes bytea NOT NULL
);


--
-- Name: changes; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.changes (
    id bigint NOT NULL,
    "time" bigint NOT NULL,
    kind bigint NOT NULL,
    name tensorkeep.word NOT NULL,
    tag tensorkeep.word NOT NULL,
    number bigint NOT NULL,
    page bigint NOT NULL,
    size bigint NOT NULL
);


--
-- Name: chunks; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.chunks (
    id bigint NOT NULL,
    namespace tensorkeep.word NOT NULL,
    hash bytea NOT NULL,
    size bigint NOT NULL,
    checksum bigint NOT NULL,
    codec bigint NOT NULL,
    pack bigint NOT NULL,
    pack_offset bigint NOT NULL,
    stored_size bigint NOT NULL,
    damaged bigint NOT NULL
);


--
-- Name: deltas; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.deltas (
    delta bigint NOT NULL,
    base bigint NOT NULL
);


--
-- Name: file_hashes; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.file_hashes (
    model tensorkeep.word NOT NULL,
    number bigint NOT NULL,
    key bytea NOT NULL,
    sha256 bytea NOT NULL,
    git_sha1 tensorkeep.word NOT NULL
);


--
-- Name: following_pins; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.following_pins (
    model tensorkeep.word NOT NULL,
    tag tensorkeep.word NOT NULL,
    set_name tensorkeep.word NOT NULL,
    device tensorkeep.word NOT NULL
);


--
-- Name: holds; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.holds (
    held_by bigint NOT NULL,
    chunk bigint NOT NULL
);


--
-- Name: ids; Type: SEQUENCE; Schema: tensorkeep; Owner: -
--

CREATE SEQUENCE tensorkeep.ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: inline_chunks; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.inline_chunks (
    chunk bigint NOT NULL,
    bytes bytea NOT NULL
);
ALTER TABLE ONLY tensorkeep.inline_chunks ALTER COLUMN bytes SET STORAGE EXTERNAL;


--
-- Name: journal; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.journal (
    id bigint NOT NULL,
    sequence bigint NOT NULL,
    token bigint NOT NULL,
    oldest bigint NOT NULL,
    base_size bigint NOT NULL,
    added_size bigint NOT NULL,
    stale_since bigint NOT NULL,
    rewrite_start bigint NOT NULL,
    rewrite_kind bigint NOT NULL,
    rewrite_name tensorkeep.word NOT NULL,
    rewrite_tag tensorkeep.word NOT NULL,
    rewrite_number bigint NOT NULL,
    rewrite_page bigint NOT NULL,
    closed bigint NOT NULL
);


--
-- Name: labels; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.labels (
    model tensorkeep.word NOT NULL,
    number bigint NOT NULL,
    label bytea NOT NULL
);


--
-- Name: manifest_pages; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.manifest_pages (
    version bigint NOT NULL,
    page bigint NOT NULL,
    bytes bytea NOT NULL
);
ALTER TABLE ONLY tensorkeep.manifest_pages ALTER COLUMN bytes SET STORAGE EXTERNAL;


--
-- Name: models; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.models (
    name tensorkeep.word NOT NULL,
    last_number bigint NOT NULL
);


--
-- Name: packs; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.packs (
    id bigint NOT NULL,
    name tensorkeep.word NOT NULL,
    state tensorkeep.word NOT NULL,
    deadline bigint NOT NULL,
    size bigint NOT NULL,
    chunk_size bigint NOT NULL,
    live_size bigint NOT NULL
);


--
-- Name: parts; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.parts (
    upload bigint NOT NULL,
    number bigint NOT NULL,
    key bytea NOT NULL,
    size bigint NOT NULL,
    declaration bytea NOT NULL,
    plan bytea NOT NULL
);


--
-- Name: pieces; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.pieces (
    upload bigint NOT NULL,
    part bigint NOT NULL,
    part_offset bigint NOT NULL,
    hash bytea NOT NULL,
    size bigint NOT NULL,
    checksum bigint NOT NULL
);


--
-- Name: pins; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.pins (
    model tensorkeep.word NOT NULL,
    number bigint NOT NULL,
    set_name tensorkeep.word NOT NULL,
    device tensorkeep.word NOT NULL,
    size bigint NOT NULL
);


--
-- Name: protections; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.protections (
    target tensorkeep.word NOT NULL,
    tag tensorkeep.word NOT NULL,
    movers tensorkeep.word NOT NULL,
    require_finite bigint NOT NULL
);


--
-- Name: quotas; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.quotas (
    namespace tensorkeep.word NOT NULL,
    size bigint NOT NULL
);


--
-- Name: receipts; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.receipts (
    key tensorkeep.word NOT NULL,
    fingerprint bytea NOT NULL,
    response bytea NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: renames; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.renames (
    model tensorkeep.word NOT NULL,
    last_number bigint NOT NULL,
    new_name tensorkeep.word NOT NULL
);


--
-- Name: retentions; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.retentions (
    target tensorkeep.word NOT NULL,
    keep_last bigint NOT NULL,
    keep_for bigint NOT NULL
);


--
-- Name: store; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.store (
    last_id bigint NOT NULL,
    id tensorkeep.word NOT NULL,
    generation bigint NOT NULL,
    collection_held tensorkeep.word NOT NULL
);


--
-- Name: tag_moves; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.tag_moves (
    model tensorkeep.word NOT NULL,
    name tensorkeep.word NOT NULL,
    id bigint NOT NULL,
    from_number bigint NOT NULL,
    to_number bigint NOT NULL,
    "time" bigint NOT NULL,
    undoable bigint NOT NULL,
    author tensorkeep.word DEFAULT ''::text NOT NULL,
    message tensorkeep.word DEFAULT ''::text NOT NULL
);


--
-- Name: tags; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.tags (
    model tensorkeep.word NOT NULL,
    name tensorkeep.word NOT NULL,
    number bigint NOT NULL
);


--
-- Name: tensorkeep_layout; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.tensorkeep_layout (
    version bigint NOT NULL
);


--
-- Name: upkeep; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.upkeep (
    name tensorkeep.word NOT NULL,
    value bigint NOT NULL
);


--
-- Name: upload_charges; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.upload_charges (
    upload bigint NOT NULL,
    namespace tensorkeep.word NOT NULL,
    record_size bigint NOT NULL,
    excused_size bigint NOT NULL
);


--
-- Name: uploads; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.uploads (
    id bigint NOT NULL,
    token tensorkeep.word NOT NULL,
    ref tensorkeep.word NOT NULL,
    options bytea NOT NULL,
    created bigint NOT NULL,
    expires bigint NOT NULL,
    part_count bigint NOT NULL,
    size bigint NOT NULL,
    committed bigint NOT NULL,
    result bytea NOT NULL,
    authorship bytea
);


--
-- Name: version_marks; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.version_marks (
    model tensorkeep.word NOT NULL,
    number bigint NOT NULL,
    mark tensorkeep.word NOT NULL
);


--
-- Name: versions; Type: TABLE; Schema: tensorkeep; Owner: -
--

CREATE TABLE tensorkeep.versions (
    model tensorkeep.word NOT NULL,
    number bigint NOT NULL,
    id bigint NOT NULL,
    digest bytea NOT NULL,
    created bigint NOT NULL,
    expires bigint NOT NULL,
    deleted bigint NOT NULL,
    ends bigint NOT NULL,
    blob_count bigint NOT NULL,
    file_count bigint NOT NULL,
    size bigint NOT NULL,
    author tensorkeep.word DEFAULT ''::text NOT NULL,
    message tensorkeep.word DEFAULT ''::text NOT NULL
);


--
-- Data for Name: accounts; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.accounts VALUES ('team', 135616, 17618, 0);


--
-- Data for Name: annotations; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.annotations VALUES ('team/trained', 1, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b20600');
INSERT INTO tensorkeep.annotations VALUES ('team/trained', 2, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b20600');
INSERT INTO tensorkeep.annotations VALUES ('team/trained', 3, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b20600');
INSERT INTO tensorkeep.annotations VALUES ('team/trained', 4, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b20600');
INSERT INTO tensorkeep.annotations VALUES ('team/trained', 5, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b20600');
INSERT INTO tensorkeep.annotations VALUES ('team/trained', 6, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b20600');
INSERT INTO tensorkeep.annotations VALUES ('team/trained', 7, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b20600');
INSERT INTO tensorkeep.annotations VALUES ('team/trained', 8, '\x010a7465616d2f736d616c6c0164dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a8080c489e5c5b206010573636f72650131');


--
-- Data for Name: backups; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: blob_buckets; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: changes; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: chunks; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.chunks VALUES (14, 'team', '\x54de66e57d8cc90d0c59646877aebeed94f8975bd9707b14e14873e4d4daff79', 7, 5627543860235283826, 0, 0, 0, 7, 0);
INSERT INTO tensorkeep.chunks VALUES (15, 'team', '\x5994471abb01112afcc18159f6cc74b4f511b99806da59b3caf5a9c173cacfc5', 5, -918565076881156735, 0, 0, 0, 5, 0);
INSERT INTO tensorkeep.chunks VALUES (16, 'team', '\x17f488f768db8fbe7a408a9469203c61e03b5fe43214b95a00e7c0c52d2fd933', 4, 3812808390195159312, 0, 0, 0, 4, 0);
INSERT INTO tensorkeep.chunks VALUES (28, 'team', '\x16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4', 6, 3483606952641759290, 0, 0, 0, 6, 0);
INSERT INTO tensorkeep.chunks VALUES (40, 'team', '\xb1e99324505bd32da0e1f85dcf5e19a09db0481e8a15f62c41eb320304a8e927', 5, -3939515939419563051, 0, 0, 0, 5, 0);
INSERT INTO tensorkeep.chunks VALUES (59, 'team', '\x44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a', 2, 1389868326933519382, 0, 0, 0, 2, 0);
INSERT INTO tensorkeep.chunks VALUES (63, 'team', '\xaa78c53117234b1355074810318238036d97d53077b8220731152230572b33ee', 4, 1978436162920543059, 0, 0, 0, 4, 0);
INSERT INTO tensorkeep.chunks VALUES (67, 'team', '\xa0d3b657701f9ae5b8ae4bf994954dafc1e117c8fec78c4b722f9265affee60c', 4, 1884059327027059976, 0, 0, 0, 4, 0);
INSERT INTO tensorkeep.chunks VALUES (79, 'team', '\xba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad', 3, 8696274497037089104, 0, 0, 0, 3, 0);
INSERT INTO tensorkeep.chunks VALUES (83, 'team', '\x03ac674216f3e15c761ee1a5e255f067953623c8b388b4459e13f978d7c846f4', 4, -8668895853906241567, 0, 0, 0, 4, 0);
INSERT INTO tensorkeep.chunks VALUES (54, 'team', '\xd32c7621a63dbc1faa97f95dbeaff1646e2e740705e192b38c1e66e086a8dd93', 270000, -5804795822284358989, 1, 260, 0, 66, 0);
INSERT INTO tensorkeep.chunks VALUES (111, 'team', '\x59c96a9492683b3e497603e593653867cc0c08e191e015a5a9302a73027435dc', 60000, -8634266352897591189, 1, 262, 0, 37558, 0);
INSERT INTO tensorkeep.chunks VALUES (112, 'team', '\x66cfc80899827aa5270998622efbe17ef740d70260bda03e217e61f213f60717', 270000, 7792368902010257013, 1, 262, 37558, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (122, 'team', '\x1855fa06a4b96d15c46f2e4bebf06f7192007d48b64ed7d6dbd7f75183ab1d4f', 60000, -7609530371616850374, 2, 264, 0, 1709, 0);
INSERT INTO tensorkeep.chunks VALUES (123, 'team', '\x034b05cdf6a13e4dc59be5662284ec539ccce12f3c57b88690d9065bdd1cf5d5', 270000, -870979047827077038, 1, 264, 1709, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (133, 'team', '\x2f35b0a5eb91068bb129dd3eac8ed59fdaca8fa87c64044a2955e7eecd23b32a', 60000, -6417087947813697420, 2, 266, 0, 1680, 0);
INSERT INTO tensorkeep.chunks VALUES (134, 'team', '\xe05dac6a1ce98e3bb28460805ecbf9bca43125cf6d10d192baee1700fd1252d5', 270000, 9053194585662104786, 1, 266, 1680, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (144, 'team', '\x7ee0f23a61e186dd11a95f5a28518e15c16205c351e9256e9fe0e0d8b8544a79', 60000, -1279631712441423858, 2, 268, 0, 1681, 0);
INSERT INTO tensorkeep.chunks VALUES (145, 'team', '\x8017855238849e46489dde8f3b0483142639dc63355526e36dd90db26d54eeb5', 270000, 6483667583260322909, 1, 268, 1681, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (155, 'team', '\xb1789d8d56d465801d461769f43c3d88d99abaad9e553a87c7953c6771ee490f', 60000, 6021691098748113337, 2, 270, 0, 3378, 0);
INSERT INTO tensorkeep.chunks VALUES (156, 'team', '\x8b120534e5ecc40effd9c761ad0b1c9d8cc16dff0a2b22e32a0e71ec2725485e', 270000, 3039359779195455424, 1, 270, 3378, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (166, 'team', '\x38b80e1aac3efd5aebdb97b7cf23a1203cd62a76c4d3384884059286e17bd9d0', 60000, 826723231676329063, 2, 272, 0, 1687, 0);
INSERT INTO tensorkeep.chunks VALUES (167, 'team', '\xba10cc3d16f81a04327636b9454de444c212a4b30c7063516d1adf7ea864af73', 270000, 876004805344743347, 1, 272, 1687, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (177, 'team', '\xaeca6f216f2edcda3dc05cbb420e5db51b7fb320af1ffc97afd24aad442c4e02', 60000, 847852299139847551, 2, 274, 0, 1657, 0);
INSERT INTO tensorkeep.chunks VALUES (178, 'team', '\x4c6ae6dac691cac7ada0882cc808ca06f04c699428ae0777cb872eb903caea0d', 270000, 4110969997044644908, 1, 274, 1657, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (188, 'team', '\xfeeb951071e89e37233d0b7fa3cadb8a078ab1831a1f30b0266db2fd504ed98f', 60000, -8287367772091126786, 2, 276, 0, 1656, 0);
INSERT INTO tensorkeep.chunks VALUES (189, 'team', '\xda6f9678849119b36eeb341c9c33c00f86cd37efa593d98295dc2ec3c6870027', 270000, 8146487653884544766, 1, 276, 1656, 43, 0);
INSERT INTO tensorkeep.chunks VALUES (91, 'team', '\xc4d7d2e31f3f4c9abbeae50a1c34780c00aac18d96a577b22b054b65b62e6341', 4002, -5240138599997935214, 1, 278, 0, 2562, 0);
INSERT INTO tensorkeep.chunks VALUES (92, 'team', '\xa7de8fcb28f3f3ade51d3156cec92285e8d55097879e139f357a0eef013a5bbf', 270001, 6880583513124551448, 1, 278, 2562, 81117, 0);
INSERT INTO tensorkeep.chunks VALUES (101, 'team', '\x926ee1b365d5cabe6b8fc1622ea4bad5a641d02970ffc4889bbc81b1acc5bfc1', 4002, -7951926977462201349, 2, 280, 0, 390, 0);
INSERT INTO tensorkeep.chunks VALUES (102, 'team', '\x529af9f53bfeffadbf375ee91c9f53091cf992ec3e440508b2be5faae1276c47', 270001, -7176145427400659920, 2, 280, 390, 67, 0);
INSERT INTO tensorkeep.chunks VALUES (55, 'team', '\x9f5be7704eaa94a7d3f5759a9468cc88f86e90a9d78b42d1f0c62cd412527b4b', 16, 6086812270772164371, 0, 282, 0, 16, 0);
INSERT INTO tensorkeep.chunks VALUES (56, 'team', '\x0c62f876ef1dea830de9f32c2f4b46dd6d74d50d15896e09ef5a2fcd4ac7e1d7', 4, 1457786690688651127, 0, 282, 16, 4, 0);


--
-- Data for Name: deltas; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.deltas VALUES (122, 111);
INSERT INTO tensorkeep.deltas VALUES (133, 122);
INSERT INTO tensorkeep.deltas VALUES (144, 133);
INSERT INTO tensorkeep.deltas VALUES (155, 111);
INSERT INTO tensorkeep.deltas VALUES (166, 155);
INSERT INTO tensorkeep.deltas VALUES (177, 166);
INSERT INTO tensorkeep.deltas VALUES (188, 177);
INSERT INTO tensorkeep.deltas VALUES (101, 91);
INSERT INTO tensorkeep.deltas VALUES (102, 92);


--
-- Data for Name: file_hashes; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: following_pins; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: holds; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.holds VALUES (13, 14);
INSERT INTO tensorkeep.holds VALUES (13, 15);
INSERT INTO tensorkeep.holds VALUES (13, 16);
INSERT INTO tensorkeep.holds VALUES (27, 28);
INSERT INTO tensorkeep.holds VALUES (39, 40);
INSERT INTO tensorkeep.holds VALUES (48, 54);
INSERT INTO tensorkeep.holds VALUES (48, 55);
INSERT INTO tensorkeep.holds VALUES (48, 56);
INSERT INTO tensorkeep.holds VALUES (48, 59);
INSERT INTO tensorkeep.holds VALUES (48, 63);
INSERT INTO tensorkeep.holds VALUES (48, 67);
INSERT INTO tensorkeep.holds VALUES (74, 55);
INSERT INTO tensorkeep.holds VALUES (74, 79);
INSERT INTO tensorkeep.holds VALUES (74, 83);
INSERT INTO tensorkeep.holds VALUES (90, 91);
INSERT INTO tensorkeep.holds VALUES (90, 92);
INSERT INTO tensorkeep.holds VALUES (100, 101);
INSERT INTO tensorkeep.holds VALUES (100, 102);
INSERT INTO tensorkeep.holds VALUES (110, 111);
INSERT INTO tensorkeep.holds VALUES (110, 112);
INSERT INTO tensorkeep.holds VALUES (121, 122);
INSERT INTO tensorkeep.holds VALUES (121, 123);
INSERT INTO tensorkeep.holds VALUES (132, 133);
INSERT INTO tensorkeep.holds VALUES (132, 134);
INSERT INTO tensorkeep.holds VALUES (143, 144);
INSERT INTO tensorkeep.holds VALUES (143, 145);
INSERT INTO tensorkeep.holds VALUES (154, 155);
INSERT INTO tensorkeep.holds VALUES (154, 156);
INSERT INTO tensorkeep.holds VALUES (165, 166);
INSERT INTO tensorkeep.holds VALUES (165, 167);
INSERT INTO tensorkeep.holds VALUES (176, 177);
INSERT INTO tensorkeep.holds VALUES (176, 178);
INSERT INTO tensorkeep.holds VALUES (187, 188);
INSERT INTO tensorkeep.holds VALUES (187, 189);


--
-- Data for Name: inline_chunks; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.inline_chunks VALUES (14, '\x02036869796f75');
INSERT INTO tensorkeep.inline_chunks VALUES (15, '\x3132333435');
INSERT INTO tensorkeep.inline_chunks VALUES (16, '\x7778797a');
INSERT INTO tensorkeep.inline_chunks VALUES (28, '\x7365636f6e64');
INSERT INTO tensorkeep.inline_chunks VALUES (40, '\x7468697264');
INSERT INTO tensorkeep.inline_chunks VALUES (59, '\x7b7d');
INSERT INTO tensorkeep.inline_chunks VALUES (63, '\x63646768');
INSERT INTO tensorkeep.inline_chunks VALUES (67, '\x61626566');
INSERT INTO tensorkeep.inline_chunks VALUES (79, '\x616263');
INSERT INTO tensorkeep.inline_chunks VALUES (83, '\x31323334');


--
-- Data for Name: journal; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.journal VALUES (1, 3, -4995883752217926798, 3, 10161, 0, 0, 0, 1, '', '', 0, 0, 0);


--
-- Data for Name: labels; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.labels VALUES ('team/small', 1, '\x55b83a883d757bd86900adea863873ac763ae3a4541f62330fae13c26c6e637b');
INSERT INTO tensorkeep.labels VALUES ('team/small', 1, '\x69a4c0fd8f8d00f21bfbb7891c3be87803584fc5f93ab85f0525967aaaa31c37');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 1, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 1, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 2, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 2, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 3, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 3, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 4, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 4, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 5, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 5, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 6, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 6, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 7, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 7, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 8, '\x4b7c8e421d2936fa69f2976bf5fabbba3fd9bbbc73d1c72a78e28a04a2719896');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 8, '\x6b6193da567f71157cf81329e3519b82e4f81974ee54f9674f9dca48ab535373');
INSERT INTO tensorkeep.labels VALUES ('team/trained', 8, '\x25ffca1b283b26619271fe7a7bd3f96822c261f96e4e2b066139d610d96e771f');


--
-- Data for Name: manifest_pages; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.manifest_pages VALUES (13, 0, '\x010202627902c3a90473746570033130300305776f726473010706737472696e67010200000001010001020154de66e57d8cc90d0c59646877aebeed94f8975bd9707b14e14873e4d4daff7907722d412b530d194e06746f6b656e7301050575696e743802050101030002050001046375646101020100046e6f646501020000020501015994471abb01112afcc18159f6cc74b4f511b99806da59b3caf5a9c173cacfc50581556be9ed9940f30777656967687473010404696e74380202020001010002000000000000e03f05000000000000d03f0800010200000202020117f488f768db8fbe7a408a9469203c61e03b5fe43214b95a00e7c0c52d2fd933041021369e07d1e9340001012e00000300010200ae07d92703b946ca');
INSERT INTO tensorkeep.manifest_pages VALUES (27, 0, '\x0100010162020600000000000100000116367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4063a084b05114258300001012e0000010000698f84cf16012f1f');
INSERT INTO tensorkeep.manifest_pages VALUES (39, 0, '\x01000101620205000000000001000001b1e99324505bd32da0e1f85dcf5e19a09db0481e8a15f62c41eb320304a8e92705d55be823200754c90001012e000001000082eaa9bf41b74d56');
INSERT INTO tensorkeep.manifest_pages VALUES (48, 0, '\x010002046772696401080575696e74380202040000000202000002020201a0d3b657701f9ae5b8ae4bf994954dafc1e117c8fec78c4b722f9265affee60c04089d35cbf985251a02000202020201aa78c53117234b1355074810318238036d97d53077b8220731152230572b33ee045373aa3d35d1741b04626f647901b0bd100575696e743801b0bd1000000001010001b0bd1001d32c7621a63dbc1faa97f95dbeaff1646e2e740705e192b38c1e66e086a8dd93b0bd10b3ba116bf43871af030b636f6e6669672e6a736f6e020000010044136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a02165c7027e1cd491305656d70747900000000096d6f64656c2e746f79c4bd1003746f790003009f5be7704eaa94a7d3f5759a9468cc88f86e90a9d78b42d1f0c62cd412527b4b101317ddcd82b378540200b0bd10000c62f876ef1dea830de9f32c2f4b46dd6d74d50d15896e09ef5a2fcd4ac7e1d704770fca8045193b1402012e0000010000096d6f64656c2e746f7903746f7901056d616b65720372696701010102cd5d9dcb9f5a4fe3');
INSERT INTO tensorkeep.manifest_pages VALUES (90, 0, '\x010002017701a21f0862666c6f6174313601d10f00000001010001d10f01c4d7d2e31f3f4c9abbeae50a1c34780c00aac18d96a577b22b054b65b62e6341a21f92714fedb44947b7016202b1bd10000000000001000001a7de8fcb28f3f3ade51d3156cec92285e8d55097879e139f357a0eef013a5bbfb1bd1018bb321340be7c5f0001012e00000200010044bcdd7c89d3c50d');
INSERT INTO tensorkeep.manifest_pages VALUES (100, 0, '\x010002017701a21f0862666c6f6174313601d10f00000001010001d10f01926ee1b365d5cabe6b8fc1622ea4bad5a641d02970ffc4889bbc81b1acc5bfc1a21ffb13858c8b14a591016202b1bd10000000000001000001529af9f53bfeffadbf375ee91c9f53091cf992ec3e440508b2be5faae1276c47b1bd10306c3d2fc135699c0001012e000002000100be70639e68c747bb');
INSERT INTO tensorkeep.manifest_pages VALUES (110, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea010159c96a9492683b3e497603e593653867cc0c08e191e015a5a9302a73027435dce0d4036b786e937fec2c88016202b0bd1000000000000100000166cfc80899827aa5270998622efbe17ef740d70260bda03e217e61f213f60717b0bd10753e1f0b3b0e246c0001012e000002000100883feea67aaeaa14');
INSERT INTO tensorkeep.manifest_pages VALUES (121, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea01011855fa06a4b96d15c46f2e4bebf06f7192007d48b64ed7d6dbd7f75183ab1d4fe0d4033a3e3bac71846596016202b0bd10000000000001000001034b05cdf6a13e4dc59be5662284ec539ccce12f3c57b88690d9065bdd1cf5d5b0bd10528875af2ba9e9f30001012e000002000100b33894f29d9a4229');
INSERT INTO tensorkeep.manifest_pages VALUES (132, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea01012f35b0a5eb91068bb129dd3eac8ed59fdaca8fa87c64044a2955e7eecd23b32ae0d40374c81fba82ecf1a6016202b0bd10000000000001000001e05dac6a1ce98e3bb28460805ecbf9bca43125cf6d10d192baee1700fd1252d5b0bd10d224e1808268a37d0001012e0000020001001621c304bb28903c');
INSERT INTO tensorkeep.manifest_pages VALUES (143, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea01017ee0f23a61e186dd11a95f5a28518e15c16205c351e9256e9fe0e0d8b8544a79e0d4030ea89ac0bcd53dee016202b0bd100000000000010000018017855238849e46489dde8f3b0483142639dc63355526e36dd90db26d54eeb5b0bd105d6cf2a5509dfa590001012e00000200010085b298923c0e6f96');
INSERT INTO tensorkeep.manifest_pages VALUES (154, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea0101b1789d8d56d465801d461769f43c3d88d99abaad9e553a87c7953c6771ee490fe0d403b951036826589153016202b0bd100000000000010000018b120534e5ecc40effd9c761ad0b1c9d8cc16dff0a2b22e32a0e71ec2725485eb0bd10c0078eaf9df92d2a0001012e00000200010005aaa632f81fdb49');
INSERT INTO tensorkeep.manifest_pages VALUES (165, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea010138b80e1aac3efd5aebdb97b7cf23a1203cd62a76c4d3384884059286e17bd9d0e0d403676ca127661c790b016202b0bd10000000000001000001ba10cc3d16f81a04327636b9454de444c212a4b30c7063516d1adf7ea864af73b0bd10b3cf1bacba31280c0001012e000002000100198b586419aebfa7');
INSERT INTO tensorkeep.manifest_pages VALUES (176, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea0101aeca6f216f2edcda3dc05cbb420e5db51b7fb320af1ffc97afd24aad442c4e02e0d4037f953a882c2dc40b016202b0bd100000000000010000014c6ae6dac691cac7ada0882cc808ca06f04c699428ae0777cb872eb903caea0db0bd102c7c22746e190d390001012e000002000100c453419bd89db1db');
INSERT INTO tensorkeep.manifest_pages VALUES (187, 0, '\x010002017701e0d4030862666c6f6174313601b0ea0100000001010001b0ea0101feeb951071e89e37233d0b7fa3cadb8a078ab1831a1f30b0266db2fd504ed98fe0d403feeb7c6deb5afd8c016202b0bd10000000000001000001da6f9678849119b36eeb341c9c33c00f86cd37efa593d98295dc2ec3c6870027b0bd10fec6e4f85b230e710001012e000002000100d9b0953c7ade2b7e');


--
-- Data for Name: models; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.models VALUES ('team/small', 3);
INSERT INTO tensorkeep.models VALUES ('team/big', 1);
INSERT INTO tensorkeep.models VALUES ('team/tuned', 2);
INSERT INTO tensorkeep.models VALUES ('team/run', 8);
INSERT INTO tensorkeep.models VALUES ('team/trained', 8);


--
-- Data for Name: packs; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.packs VALUES (260, '6ab5d35ca1e83ff05dbe392b75d2a1e2', 'sealed', 1800003600000000, 141, 66, 66);
INSERT INTO tensorkeep.packs VALUES (262, '7a1f99cc839610c3b9dff0db4646db3e', 'sealed', 1800003600000000, 37731, 37601, 37601);
INSERT INTO tensorkeep.packs VALUES (264, '9fd28a7595059d3c52f5ba9403b3bc51', 'sealed', 1800003600000000, 1880, 1752, 1752);
INSERT INTO tensorkeep.packs VALUES (266, '266b2c8eae3bb9e5a48843901c0123b8', 'sealed', 1800003600000000, 1851, 1723, 1723);
INSERT INTO tensorkeep.packs VALUES (268, 'fe5d950c8a47d983d767c00955dd8e08', 'sealed', 1800003600000000, 1852, 1724, 1724);
INSERT INTO tensorkeep.packs VALUES (270, '05876c79911564e628a7c4d7629c6777', 'sealed', 1800003600000000, 3549, 3421, 3421);
INSERT INTO tensorkeep.packs VALUES (272, '6f11779fb2a1a4f0f688a740e571208c', 'sealed', 1800003600000000, 1858, 1730, 1730);
INSERT INTO tensorkeep.packs VALUES (274, 'f498850580f8ae7615cf4d75640bf9e2', 'sealed', 1800003600000000, 1828, 1700, 1700);
INSERT INTO tensorkeep.packs VALUES (276, '8a926b8f6f2d80ae7332cfd6af9611ab', 'sealed', 1800003600000000, 1827, 1699, 1699);
INSERT INTO tensorkeep.packs VALUES (278, '7e70f16e528e43811dddf064b522b1c5', 'sealed', 1800003600000000, 83808, 83679, 83679);
INSERT INTO tensorkeep.packs VALUES (280, '2f07db20a4408eccd72125a07a0dfbdc', 'sealed', 1800003600000000, 584, 457, 457);
INSERT INTO tensorkeep.packs VALUES (282, '60c4d32fcc0f4a75009f012f754b5365', 'sealed', 1800003600000000, 142, 20, 20);


--
-- Data for Name: parts; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.parts VALUES (74, 1, '\x620162', 4, '\x0162010405696e743136010200000001000102', '\x');
INSERT INTO tensorkeep.parts VALUES (74, 0, '\x666e6578742e746f79', 26, '\x086e6578742e746f791a000000', '\x10808040168080401a808040');


--
-- Data for Name: pieces; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.pieces VALUES (74, 0, 0, '\x9f5be7704eaa94a7d3f5759a9468cc88f86e90a9d78b42d1f0c62cd412527b4b', 16, 6086812270772164371);
INSERT INTO tensorkeep.pieces VALUES (74, 0, 16, '\xba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad', 3, 8696274497037089104);
INSERT INTO tensorkeep.pieces VALUES (74, 1, 0, '\x03ac674216f3e15c761ee1a5e255f067953623c8b388b4459e13f978d7c846f4', 4, -8668895853906241567);


--
-- Data for Name: pins; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.pins VALUES ('team/small', 1, '.', 'cpu', 16);


--
-- Data for Name: protections; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.protections VALUES ('team/trained', 'prod', '', 0);


--
-- Data for Name: quotas; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: receipts; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.receipts VALUES ('team/first', '\xe913f0ce135d2ead7743db179ab0526824b894ca907b20fac91e447472d0f6f2', '\x0a710a0a7465616d2f736d616c6c10011a0c7465616d2f736d616c6c403122477368613235363a363464626231333731313263386438616438313266363637306438363234343434663733323738303964366561643263623434623832313862313236323633612a060880a4a7da0640035010', 1800003600000000);


--
-- Data for Name: renames; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.renames VALUES ('team/run', 8, 'team/trained');


--
-- Data for Name: retentions; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: store; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.store VALUES (0, '2b34500054d8c2dea2031301208a2e77', 4, '');


--
-- Data for Name: tag_moves; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.tag_moves VALUES ('team/small', 'prod', 23, 0, 1, 1800000000000000, 1, '', '');
INSERT INTO tensorkeep.tag_moves VALUES ('team/small', 'prod', 35, 1, 2, 1800000000000000, 1, '', '');


--
-- Data for Name: tags; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.tags VALUES ('team/small', 'prod', 2);


--
-- Data for Name: tensorkeep_layout; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.tensorkeep_layout VALUES (3);


--
-- Data for Name: upkeep; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.upkeep VALUES ('horizon', 1800000300000000);
INSERT INTO tensorkeep.upkeep VALUES ('horizon_boot', 1);
INSERT INTO tensorkeep.upkeep VALUES ('horizon_uptime', 300000000);


--
-- Data for Name: upload_charges; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.upload_charges VALUES (74, 'team', 997, 0);


--
-- Data for Name: uploads; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.uploads VALUES (48, '1f4307211ef2049da5373d970dbe08d1', 'team/big', '\x', 1800000000000000, 1800086400000000, 5, 270030, 1, '\x0a710a087465616d2f62696710011a0a7465616d2f626967403122477368613235363a393734396664353735323834666535316663333265633661653837356537666535316336653264393265356662393833303337363063316630343939353536642a060880a4a7da064002480350cebd101a0f0a0b636f6e6669672e6a736f6e10021a070a05656d7074791a140a096d6f64656c2e746f7910c4bd101a03746f79', '\x');
INSERT INTO tensorkeep.uploads VALUES (74, '5923d216a60e43cf5509a5e2d44f9df9', 'team/big:next', '\x0a0b0a04737465701203323030', 1800000000000000, 1800086400000000, 2, 30, 0, '\x', '\x0000');


--
-- Data for Name: version_marks; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--



--
-- Data for Name: versions; Type: TABLE DATA; Schema: tensorkeep; Owner: -
--

INSERT INTO tensorkeep.versions VALUES ('team/small', 1, 13, '\x64dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 3, 0, 16, '', '');
INSERT INTO tensorkeep.versions VALUES ('team/small', 2, 27, '\x05bdeee4150514931380c6a3a7db40a7b041aa6a1c42b06fcb94e40d69fb08f1', 1800000000000000, 1800007200000000, 0, 1800007200000000, 1, 0, 6, '', '');
INSERT INTO tensorkeep.versions VALUES ('team/small', 3, 39, '\x7a85f7485f931b3233295bb5a3a578c1566d192d98063296662240a39ab75ed2', 1800000000000000, 9223372036854775807, 1, 1800086400000000, 1, 0, 5, '', '');
INSERT INTO tensorkeep.versions VALUES ('team/big', 1, 48, '\x9749fd575284fe51fc32ec6ae875e7fe51c6e2d92e5fb98303760c1f0499556d', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 3, 270030, '', '');
INSERT INTO tensorkeep.versions VALUES ('team/tuned', 1, 90, '\x84e6ae5915176bd5fadd77b5022bc67d416ecd659a49a273397859dc9bd0b23a', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 274003, '', '');
INSERT INTO tensorkeep.versions VALUES ('team/tuned', 2, 100, '\xb5d270c698f9c9526d56a9f33dc57c30b0541068cd8c5d12f66587191841b896', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 274003, '', '');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 1, 110, '\xe7a0562a90de09d9f1746daefabe026eebcfdb2d9badcea34e4bc3d9e5d726a7', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 2, 121, '\x929ae34e6ba5d066c631716efcfc06729b99b044d7a2a3894383fab204690ba3', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 3, 132, '\x213310da872a1cf0f5b244a5d71a7312ac0b0614b1bceb044a1c59185009c3a2', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 4, 143, '\xa0090a17e3172b3418481a2c47fdbe2b9b90bfe5ef038c486f954176dda7118f', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 5, 154, '\x190a2b32269d315a81308a4067239d549c435bedb3109bb3825cbfdf6eb1cfc4', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 6, 165, '\xa324cd0fd2a9d17151225c4205984642538db4d783daec4e3513ebe97f814cab', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 7, 176, '\x161b587b4d3bec3ac11bc951fba7f290025437e93c515cefc73e603a901161b7', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');
INSERT INTO tensorkeep.versions VALUES ('team/trained', 8, 187, '\xb7958e3728710bbeaba5ff4a37075cd0b5d214e6feb3df75281454932631167a', 1800000000000000, 9223372036854775807, 0, 9223372036854775807, 2, 0, 330000, '', 'why');


--
-- Name: ids; Type: SEQUENCE SET; Schema: tensorkeep; Owner: -
--

SELECT pg_catalog.setval('tensorkeep.ids', 282, true);


--
-- Name: accounts accounts_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (namespace);


--
-- Name: annotations annotations_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.annotations
    ADD CONSTRAINT annotations_pkey PRIMARY KEY (model, number);


--
-- Name: backups backups_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.backups
    ADD CONSTRAINT backups_pkey PRIMARY KEY (token);


--
-- Name: blob_buckets blob_buckets_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.blob_buckets
    ADD CONSTRAINT blob_buckets_pkey PRIMARY KEY (version, bucket);


--
-- Name: changes changes_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (id);


--
-- Name: chunks chunks_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (id);


--
-- Name: deltas deltas_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.deltas
    ADD CONSTRAINT deltas_pkey PRIMARY KEY (delta, base);


--
-- Name: file_hashes file_hashes_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.file_hashes
    ADD CONSTRAINT file_hashes_pkey PRIMARY KEY (model, number, key);


--
-- Name: following_pins following_pins_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.following_pins
    ADD CONSTRAINT following_pins_pkey PRIMARY KEY (model, tag, set_name, device);


--
-- Name: holds holds_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (held_by, chunk);


--
-- Name: inline_chunks inline_chunks_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.inline_chunks
    ADD CONSTRAINT inline_chunks_pkey PRIMARY KEY (chunk);


--
-- Name: journal journal_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id);


--
-- Name: labels labels_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (model, number, label);


--
-- Name: manifest_pages manifest_pages_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.manifest_pages
    ADD CONSTRAINT manifest_pages_pkey PRIMARY KEY (version, page);


--
-- Name: models models_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.models
    ADD CONSTRAINT models_pkey PRIMARY KEY (name);


--
-- Name: packs packs_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.packs
    ADD CONSTRAINT packs_pkey PRIMARY KEY (id);


--
-- Name: parts parts_pkey1; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.parts
    ADD CONSTRAINT parts_pkey1 PRIMARY KEY (upload, number);


--
-- Name: pieces pieces_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.pieces
    ADD CONSTRAINT pieces_pkey PRIMARY KEY (upload, part, part_offset, hash);


--
-- Name: pins pins_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.pins
    ADD CONSTRAINT pins_pkey PRIMARY KEY (model, number, set_name, device);


--
-- Name: protections protections_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.protections
    ADD CONSTRAINT protections_pkey PRIMARY KEY (target, tag);


--
-- Name: quotas quotas_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.quotas
    ADD CONSTRAINT quotas_pkey PRIMARY KEY (namespace);


--
-- Name: receipts receipts_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (key);


--
-- Name: renames renames_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.renames
    ADD CONSTRAINT renames_pkey PRIMARY KEY (model, last_number);


--
-- Name: retentions retentions_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.retentions
    ADD CONSTRAINT retentions_pkey PRIMARY KEY (target);


--
-- Name: store store_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.store
    ADD CONSTRAINT store_pkey PRIMARY KEY (last_id);


--
-- Name: tag_moves tag_moves_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.tag_moves
    ADD CONSTRAINT tag_moves_pkey PRIMARY KEY (model, name, id);


--
-- Name: tags tags_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (model, name);


--
-- Name: tensorkeep_layout tensorkeep_layout_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.tensorkeep_layout
    ADD CONSTRAINT tensorkeep_layout_pkey PRIMARY KEY (version);


--
-- Name: upkeep upkeep_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.upkeep
    ADD CONSTRAINT upkeep_pkey PRIMARY KEY (name);


--
-- Name: upload_charges upload_charges_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.upload_charges
    ADD CONSTRAINT upload_charges_pkey PRIMARY KEY (upload);


--
-- Name: uploads uploads_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.uploads
    ADD CONSTRAINT uploads_pkey PRIMARY KEY (id);


--
-- Name: uploads uploads_token_key; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.uploads
    ADD CONSTRAINT uploads_token_key UNIQUE (token);


--
-- Name: version_marks version_marks_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.version_marks
    ADD CONSTRAINT version_marks_pkey PRIMARY KEY (model, number, mark);


--
-- Name: versions versions_pkey; Type: CONSTRAINT; Schema: tensorkeep; Owner: -
--

ALTER TABLE ONLY tensorkeep.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (model, number);


--
-- Name: chunks_by_hash; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE UNIQUE INDEX chunks_by_hash ON tensorkeep.chunks USING btree (namespace, hash);


--
-- Name: chunks_by_pack; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX chunks_by_pack ON tensorkeep.chunks USING btree (pack) WHERE (pack <> 0);


--
-- Name: damaged_chunks; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX damaged_chunks ON tensorkeep.chunks USING btree (id) WHERE (damaged = 1);


--
-- Name: deltas_by_base; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX deltas_by_base ON tensorkeep.deltas USING btree (base, delta);


--
-- Name: file_hashes_by_key; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX file_hashes_by_key ON tensorkeep.file_hashes USING btree (key, model);


--
-- Name: file_hashes_by_sha256; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX file_hashes_by_sha256 ON tensorkeep.file_hashes USING btree (sha256, model, number);


--
-- Name: holds_by_chunk; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX holds_by_chunk ON tensorkeep.holds USING btree (chunk, held_by);


--
-- Name: labels_by_label; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX labels_by_label ON tensorkeep.labels USING btree (label, model, number);


--
-- Name: open_uploads; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX open_uploads ON tensorkeep.uploads USING btree (ref) WHERE (committed = 0);


--
-- Name: open_uploads_in_order; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX open_uploads_in_order ON tensorkeep.uploads USING btree (token) WHERE (committed = 0);


--
-- Name: packs_id_idx; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX packs_id_idx ON tensorkeep.packs USING btree (id) WHERE (((state)::text = 'sealed'::text) AND (live_size = 0));


--
-- Name: packs_state_deadline_idx; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX packs_state_deadline_idx ON tensorkeep.packs USING btree (state, deadline);


--
-- Name: parts_by_key; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE UNIQUE INDEX parts_by_key ON tensorkeep.parts USING btree (((upload + 0)), key);


--
-- Name: receipts_by_expiry; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX receipts_by_expiry ON tensorkeep.receipts USING btree (expires);


--
-- Name: tag_moves_by_target; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX tag_moves_by_target ON tensorkeep.tag_moves USING btree (model, to_number);


--
-- Name: tag_moves_by_version; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX tag_moves_by_version ON tensorkeep.tag_moves USING btree (model, from_number, "time");


--
-- Name: tag_moves_in_order; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX tag_moves_in_order ON tensorkeep.tag_moves USING btree (model, id);


--
-- Name: tags_by_name; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX tags_by_name ON tensorkeep.tags USING btree (name, model, number);


--
-- Name: tags_by_version; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX tags_by_version ON tensorkeep.tags USING btree (model, number);


--
-- Name: untidy_uploads; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX untidy_uploads ON tensorkeep.uploads USING btree (id) WHERE (committed = 2);


--
-- Name: uploads_by_expiry; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX uploads_by_expiry ON tensorkeep.uploads USING btree (expires);


--
-- Name: version_marks_by_mark; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX version_marks_by_mark ON tensorkeep.version_marks USING btree (mark, model, number);


--
-- Name: versions_by_author; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX versions_by_author ON tensorkeep.versions USING btree (author, model, number) WHERE ((author)::text <> ''::text);


--
-- Name: versions_by_digest; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX versions_by_digest ON tensorkeep.versions USING btree (model, digest, number);


--
-- Name: versions_by_end; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX versions_by_end ON tensorkeep.versions USING btree (ends) WHERE (ends < '9223372036854775807'::bigint);


--
-- Name: versions_by_state; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX versions_by_state ON tensorkeep.versions USING btree (model, deleted, number, ends, created);


--
-- Name: versions_by_time; Type: INDEX; Schema: tensorkeep; Owner: -
--

CREATE INDEX versions_by_time ON tensorkeep.versions USING btree (created, model, number);


--
-- PostgreSQL database dump complete
--


